// The dummy keys that a scripted test gets while it runs. Concurrent tests share the environment, so they are counted.
const { setVariable } = require("./server.js");

const lent = new Map();

function newLoan() {
  const names = new Set();
  return {
    add(variables) {
      for (const [name, value] of Object.entries(variables)) {
        if (!process.env[name]) lent.set(name, { users: lent.get(name)?.users ?? new Set(), undo: setVariable(name, value) });
        if (lent.get(name)?.users.add(this)) names.add(name);
      }
    },
    end() {
      for (const name of names) {
        const { users, undo } = lent.get(name);
        users.delete(this);
        if (!users.size && lent.delete(name)) undo();
      }
    },
  };
}

module.exports = { newLoan };
