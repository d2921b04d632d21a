// The sessions of timers.c, whose add-on is the argument.
const takeTurn = require(process.argv[2]);

function session() {
  takeTurn();
  setTimeout(session, 6);
}

for (let count = 0; count < 8; count++) session();
