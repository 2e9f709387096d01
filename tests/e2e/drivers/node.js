// Uses node-postgres on its default settings, with more clients than there are servers.

const assert = require("node:assert/strict");
const { Pool } = require("pg");

async function work(pool, id) {
  const client = await pool.connect();
  const value = async (...query) => (await client.query(...query)).rows[0].v;
  for (let i = 0; i < 20; i++) {
    assert.equal(await value("SELECT $1::int AS v", [i]), i);
    // Every client gives this name to a different statement.
    const text = `SELECT ${id} + $1::int AS v`;
    assert.equal(await value({ name: "sum", text, values: [i] }), id + i);
    await client.query("BEGIN");
    await client.query({ name: "add", text: "INSERT INTO t VALUES ($1)", values: [id] });
    await client.query(i % 2 ? "COMMIT" : "ROLLBACK");
    await assert.rejects(client.query("SELECT 1 / $1::int", [0]), { code: "22012" });
  }
  // `rows` fetches through a portal, with Flush and no Sync between the parts.
  const series = await client.query({ text: "SELECT generate_series(1, 50)", rows: 7 });
  assert.equal(series.rows.length, 50);
  client.release();
}

async function main() {
  const pool = new Pool();
  await pool.query("CREATE TABLE t (k int)");
  await Promise.all([1, 2, 3, 4, 5, 6].map((id) => work(pool, id)));
  console.log((await pool.query("SELECT count(*) FROM t")).rows[0].count);
  await pool.end();
}

main();
