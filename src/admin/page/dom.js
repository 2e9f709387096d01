// Makes and updates elements. A string only ever becomes a text node or an attribute's value.

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat().filter((child) => child || child === 0));
  return node;
}

// html("td.number", ...) is <td class="number">. Children that are null, false or "" are left out.
export function html(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const attributes = classes.length ? { class: classes.join(" ") } : {};
  return fill(document.createElement(tag), attributes, children);
}

export function svg(tag, attributes, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

function updateAttributes(node, model) {
  for (const name of node.getAttributeNames()) {
    // Whether a <details> is open is the reader's choice.
    if (name !== "open" && !model.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of model.attributes) node.setAttribute(name, value);
}

// Gives `parent` these children but keeps what is the same, so selections and scrolling survive.
export function update(parent, children) {
  children.forEach((child, index) => {
    const old = parent.childNodes[index];
    if (!old) {
      parent.append(child);
    } else if (old.isEqualNode(child)) {
      return;
    } else if (old instanceof Element && old.nodeName === child.nodeName) {
      updateAttributes(old, child);
      update(old, [...child.childNodes]);
    } else {
      old.replaceWith(child);
    }
  });
  while (parent.childNodes.length > children.length) parent.lastChild.remove();
}
