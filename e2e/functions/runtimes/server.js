// A Node.js server with its default timeouts. It takes the `log` and `spin` of work.py.
const { randomUUID } = require("node:crypto");
const { createServer } = require("node:http");
const { json } = require("node:stream/consumers");

const instance = randomUUID();

createServer(async (request, response) => {
  const order = await json(request);
  if (order.log) console.log(order.log);
  const before = process.cpuUsage();
  while (process.cpuUsage(before).user < (order.spin ?? 0) * 1e6);
  response.end(JSON.stringify({ order, instance }));
}).listen(process.env.PORT);
