// The puppet of node-postgres, which has no COPY. __init__.py describes the requests.

const net = require("node:net");
const readline = require("node:readline");
const { setTimeout: sleep } = require("node:timers/promises");
const { Client } = require("pg");

let client, payloads, names;

async function run(sql, values, name) {
  let count = 0;
  const text = sql.replace(/\?/g, () => `$${++count}`);
  const results = await client.query({ text, values, name, rowMode: "array" });
  return [results].flat().flatMap((result) => result.rows.flat());
}

// The driver has no public call for this.
function sendCancel() {
  const request = Buffer.alloc(16);
  [16, 80877102, client.processID, client.secretKey].forEach((n, i) => request.writeInt32BE(n, 4 * i));
  return new Promise((done) =>
    net.connect(client.port, client.host).on("error", done).on("close", done).resume().write(request));
}

const requests = {
  async connect(name, sslmode) {
    await client?.end();
    [payloads, names] = [[], new Map()];
    const ssl = sslmode == "require" && { rejectUnauthorized: false };
    client = new Client({ application_name: name, ssl });
    client.on("error", () => {}); // the next query fails
    client.on("notification", ({ payload }) => payloads.push(payload));
    await client.connect();
    return [];
  },
  simple: (sql) => run(sql),
  extended: (sql, ...values) => run(sql, values),
  prepared(sql, ...values) {
    // Each client gives the same names to other statements.
    if (!names.has(sql)) names.set(sql, `s${names.size}`);
    return run(sql, values, names.get(sql));
  },
  async cancel(ms, sql, ...values) {
    const sent = sleep(Number(ms)).then(sendCancel);
    return run(sql, values).finally(() => sent);
  },
  heard: () => payloads.splice(0),
};

async function main() {
  for await (const line of readline.createInterface({ input: process.stdin })) {
    const [request, ...fields] = line.split("\t");
    try {
      console.log(["ok", ...(await requests[request](...fields))].join("\t"));
    } catch (error) {
      console.log(["error", error.severity ? error.code : "", error.message.replace(/\s/g, " ")].join("\t"));
    }
  }
  process.exit();
}

main();
