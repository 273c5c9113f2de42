// What a reply rests on. Pictures are nested lists and tables, so they are also text, and wrap.
import { get } from "./api.js";
import { button, counted, element } from "./dom.js";

const MOST_ROWS = 10;
const note = (text) => element("p.note", text);
const percent = (share) => `${Number((100 * share).toPrecision(share < 0.995 ? 2 : 3))}%`;
const MOST_LIFT = 1000;
const likelier = (lift) => `${lift >= MOST_LIFT ? "over " : ""}${lift.toLocaleString("en")} times as likely`;

// A tree is a list of branches, each with a `name`, the `relation` that leads to it, and `branches`.
function grow(branches, name, triple) {
  const relation = triple && (triple[2] === name ? `${triple[1]} →` : `← ${triple[1]}`);
  const found = branches.find((branch) => branch.name === name && branch.relation === relation);
  return found ?? branches[branches.push({ name, relation, branches: [] }) - 1];
}

function drawTree(branches, drawNode) {
  const item = (branch) =>
    element(
      "li",
      element("div.step", branch.relation && element("span.relation", branch.relation), drawNode(branch)),
      branch.branches.length && drawTree(branch.branches, drawNode),
    );
  return element("ul", branches.map(item));
}

function paths({ concepts, steering }) {
  const roots = [];
  concepts.forEach(({ concept, path, source, lift, cause }) => {
    if (source === "favoured" || cause === false) return;
    const names = [concept];
    for (const [head, , tail] of path.toReversed()) names.unshift(tail === names[0] ? head : tail);
    let branch = { branches: roots };
    names.forEach((name, hop) => (branch = grow(branch.branches, name, path[hop - 1])));
    Object.assign(branch, { said: true, lift });
  });
  const favoured = steering?.favour.filter(({ met }) => met).map(({ name }) => name) ?? [];
  const asked = favoured.length && note(`As you asked, the reply has ${favoured.join(", ")}.`);
  if (!roots.length) return [asked, note("No path through a graph made a word of this reply clearly likelier.")];
  const node = ({ name, said, lift }) =>
    element(
      said ? "span.node.said" : "span.node",
      element("span.name", name),
      said && element("span.unseen", ", in the reply,"),
      lift && element("small", ` ${likelier(lift)}`),
    );
  return [
    note("Paths from your words through the graph. Filled concepts are in the reply, and each says how much likelier it was than without its path."),
    element("div.tree", drawTree(roots, node)),
    asked,
  ];
}

async function listFacts(name, place) {
  const title = element("h3", `Facts about ${name}`), mine = element("div", title, note("Loading…"));
  place.replaceChildren(mine);
  try {
    const { facts, total } = await get("facts", { name });
    const node = (end) => (end === name ? element("span", end) : button("link", end, () => listFacts(end, place).then(() => place.focus())));
    const rows = facts.map(([head, relation, tail]) => element("li", node(head), element("span.note", ` ${relation} → `), node(tail)));
    const rest = total > facts.length ? `These are the first ${facts.length} of ${counted(total, "fact")}.` : !total && "The graph no longer has this node.";
    mine.replaceChildren(title, element("ul", rows), rest ? note(rest) : "");
  } catch (error) {
    mine.replaceChildren(title, note(error.message));
  }
  mine.scrollIntoView({ block: "nearest" });
}

// Each triple hangs from an end that is already drawn. The question's own names come first.
function evidence({ evidence: triples, answers, confidence, linked, concepts }) {
  if (!triples.length) return [note("This reply states no fact of the graph.")];
  const roots = [], placed = new Map(), left = [...triples];
  while (left.length) {
    const place = left.findIndex(([head, , tail]) => placed.has(head) || placed.has(tail));
    if (place < 0) {
      const named = linked.map(({ concept }) => concept).find((name) => left.some((triple) => triple.includes(name)));
      placed.set(named ?? left[0][0], grow(roots, named ?? left[0][0]));
      continue;
    }
    const [triple] = left.splice(place, 1);
    const [near, far] = placed.has(triple[0]) ? [triple[0], triple[2]] : [triple[2], triple[0]];
    const branch = grow(placed.get(near).branches, far, triple);
    if (!placed.has(far)) placed.set(far, branch);
  }
  const facts = Object.assign(element("div.facts"), { tabIndex: -1, ariaLive: "polite" });
  const said = new Set([...answers, ...concepts.map(({ concept }) => concept)]);
  const node = ({ name }) => button(said.has(name) ? "node.said" : "node", element("span.name", name), () => listFacts(name, facts));
  return [
    note(`The facts behind the reply, with its answers filled. Confidence ${percent(confidence)}. Choose a node to list its facts.`),
    element("div.tree", drawTree(roots, node)),
    facts,
  ];
}

// The context's concepts go by their latest mention, as the server's spans tell.
function focus({ context_concepts: heard, predicted_concepts: predicted, concepts }, before) {
  const mentions = before.flatMap(({ reply }, number) => [...reply.linked, ...(number < before.length - 1 ? reply.said : [])]);
  const latest = (name) => mentions.findLastIndex(({ concept }) => concept === name);
  const recent = heard.toSorted((a, b) => latest(b) - latest(a)).slice(0, MOST_ROWS);
  const lifts = new Map(concepts.filter(({ cause }) => cause).map(({ concept, lift }) => [concept, lift]));
  const columns = [heard, predicted, [...lifts.keys()]];
  const names = [...new Set([...columns[1], ...columns[2], ...recent])];
  if (!names.length) return [note("The model found no concept in the conversation, and predicted none.")];
  const cell = (name, column) => {
    if (!columns[column].includes(name)) return element("td");
    const said = column === 2, lift = said && element("small", ` ${likelier(lifts.get(name))}`);
    const node = element(said ? "span.node.said" : "span.node", element("span.name", name), lift);
    const joins = [-1, 1].filter((side) => columns[column + side]?.includes(name));
    return element(["td", ...joins.map((side) => (side < 0 ? "from" : "to"))].join("."), element("div", node));
  };
  const titles = ["In the context", "Predicted", "Shaped the reply"].map((title) => element("th", title));
  const rows = names.map((name) => element("tr", columns.map((_, column) => cell(name, column))));
  return [
    note("The model finds concepts in the context, and predicts a few. A concept of the reply is filled if predicting it, or else mentioning it, made it clearly likelier."),
    element("table.focus", element("thead", element("tr", titles)), element("tbody", rows)),
  ];
}

// A page that is not served over HTTPS or from this machine has no `navigator.clipboard`.
async function copy(paragraph) {
  try {
    await navigator.clipboard.writeText(paragraph.textContent);
    return true;
  } catch {
    getSelection().selectAllChildren(paragraph);
    return document.execCommand("copy");
  }
}

function suggestions({ suggestions: found }) {
  if (!found.length) return [note("No past conversation is close to this one.")];
  const item = ({ text, score, source, words = [] }) => {
    const paragraph = element("p", text), decided = words.length ? `, decided by: ${words.join(", ")}` : "";
    const copier = button("copy", "Copy", async () => {
      copier.textContent = (await copy(paragraph)) ? "Copied" : "Press Ctrl+C";
      setTimeout(() => (copier.textContent = "Copy"), 2000);
    });
    copier.ariaLive = "polite";
    return element("li", paragraph, element("div.row", note(`Score ${score.toFixed(2)}, from conversation ${source}${decided}`), copier));
  };
  return [note("Past replies to similar messages. Fill in what stands in [brackets] before you send one."), element("ol.suggestions", found.map(item))];
}

export function explain(exchange, exchanges) {
  const { reply } = exchange, before = exchanges.slice(0, exchanges.indexOf(exchange) + 1).filter(({ reply }) => reply?.linked);
  const [title, draw] =
    reply.suggestions ? ["Suggested replies", suggestions]
    : reply.evidence ? ["Evidence", evidence]
    : ["Why this reply", reply.predicted_concepts ? focus : paths];
  const skipped = reply.unread?.turns && note(`The model did not read the first ${counted(reply.unread.turns, "turn")} of the conversation.`);
  return [element("h2", title), ...draw(reply, before), skipped].filter(Boolean);
}
