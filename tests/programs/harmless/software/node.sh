#!/bin/sh
# Node's event loop, thread pool, a worker, a child process and a signal.
set -eu
cat >main.js <<'JS'
const { Worker } = require("worker_threads"), { once } = require("events"), { promisify } = require("util");
(async () => {
    const keys = [1, 2, 3, 4].map(salt => promisify(require("crypto").pbkdf2)("word", "" + salt, 50000, 8, "sha256"));
    console.log((await Promise.all(keys)).map(key => key.toString("hex")));
    const sum = "let sum = 0; for (let n = 0; n < 3e7; n++) sum += n % 7; require('worker_threads').parentPort.postMessage(sum)";
    console.log(await once(new Worker(sum, { eval: true }), "message"));
    const alive = setInterval(() => {}, 1000), signalled = once(process, "SIGURG");
    require("child_process").execSync(`kill -URG ${process.pid}`);
    console.log("got", (await signalled)[0]);
    clearInterval(alive);
})();
JS
node main.js | tee result
