// An application's calls: `node javascript_calls.cjs URL INDEX` prints their results.
const { Client } = require("@elastic/elasticsearch");

async function calls(client, index) {
  const query = { match: { name: "kettle" } };
  const scrolled = [];
  for await (const one of client.helpers.scrollDocuments({ index, size: 7 })) scrolled.push(one.price);
  return [
    await client.ping(),
    await client.info(),
    await client.indices.exists({ index }),
    await client.indices.exists({ index: "absent" }),
    await client.indices.getMapping({ index }),
    await client.count({ index, query }),
    await client.get({ index, id: "3" }),
    await client.mget({ index, ids: ["1", "absent"] }),
    await client.search({ index, q: "name:kettle", size: 12 }),
    await client.search({ index, query, size: 12, highlight: { fields: { name: {} } } }),
    await client.search({ index, query, size: 12, sort: ["_score", { price: "asc" }] }),
    await client.msearch({ index, searches: [{}, { query, size: 12 }, {}, {}] }),
    await client.search({ index: "absent", query }).catch((error) => error.meta.body),
    scrolled.sort(),
  ];
}

const [node, index] = process.argv.slice(2);
calls(new Client({ node }), index).then((results) => console.log(JSON.stringify(results)));
