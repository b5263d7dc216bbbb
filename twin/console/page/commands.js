// Operator commands, and the dialog that asks for a name, a reason and the token.
"use strict";

// Word processors and chat programs put curly quotes around pasted text. An HTTP header cannot carry them.
function parseToken(text) {
  const token = text.replace(/^[\s‘’“”]+|[\s‘’“”]+$/g, "");
  if (!/^[\x20-\x7e]+$/.test(token)) throw new Error("the token may contain only ASCII characters: copy it again from graphtsc.token");
  return token;
}

// The dialog stays open, with its fields and the error, until `submit({ who, why, token })` succeeds or the user cancels.
function openDialog({ title, details = [], isCommand = true, submit }) {
  const dialog = $("ask"), form = dialog.querySelector("form");
  const showError = (text) => Object.assign($("ask-error"), { textContent: text, hidden: !text });
  $("ask-title").textContent = title;
  updateChildren("ask-details", details);
  for (const label of form.querySelectorAll(".command-field")) label.hidden = !isCommand;
  Object.assign(form.who, { required: isCommand, value: sessionStorage.who ?? "" });
  form.token.value = sessionStorage.token ?? "";
  form.why.value = "";
  showError("");
  form.cancel.onclick = () => dialog.close();
  form.onsubmit = async (event) => {
    event.preventDefault();
    form.confirm.disabled = true;
    try {
      const values = { who: form.who.value, why: form.why.value, token: parseToken(form.token.value) };
      await submit(values);
      Object.assign(sessionStorage, { who: values.who, token: values.token });
      dialog.close();
    } catch (error) {
      // Without a response, the daemon may or may not have received the command.
      const text = error.isNetworkError ? `No result: ${error.message}. Check the state before you repeat this.` : `Failed: ${error.message}.`;
      if (dialog.open) showError(text);
      else showNotice(text, { isError: true });
    }
    form.confirm.disabled = false;
  };
  dialog.showModal();
}

const openTokenDialog = () => openDialog({ title: "Enter the console's token", isCommand: false,
  submit: ({ token }) => requestJson("runs", { token }) });

// `describe` returns the dialog's `title` and `details`, and the `command` with its `action` and plan ids.
const createCommandButton = (text, describe, className) => createButton(text, withErrorNotice(async () => {
  const site = shell.status.daemon.site, { command, ...dialog } = await describe();
  openDialog({ ...dialog, async submit({ token, ...fields }) {
    const { result } = await requestJson("commands", { token, body: { ...command, ...fields, site } });
    await refreshStatus();
    showNotice(result);
  } });
}), className);

const createParagraph = (...children) => createElement("p", {}, ...children);

const createDecisionButtons = (plan) => [
  createCommandButton("Approve", () => ({ title: `Send plan ${plan.id} to the street`, command: { action: "approve", plan_id: plan.id },
    details: createParagraph(`It changes ${formatCount(plan.signals_changed, "signal")}. Simulated delay saved: ${formatGain(plan)}.`) }), "main"),
  createCommandButton("Decline", () => ({ title: `Decline plan ${plan.id}`, command: { action: "reject", plan_id: plan.id },
    details: createParagraph("The running timings are kept.") })),
];

async function describeRollback(planId) {
  const { action, restores, signals, unconfirmed } = await requestJson(`plans/${planId}/rollback`);
  const table = createElement("div", { className: "scroll" });
  const formatCurrent = ({ signal, before }) => (unconfirmed.includes(signal) ? `has not confirmed plan ${planId}` : formatTiming(before));
  renderTable(table, signals, { Signal: (s) => getSignalName(s.signal), Now: formatCurrent, After: formatTiming }, "No signal changes its timing.");
  return {
    title: `Undo plan ${planId}`, command: { action, expected_plan_id: planId },
    details: [createParagraph("This restores ", createElement("b", {}, restores), ", and holds them until someone resumes planning."), table,
      createElement("p", { className: "note" }, "A signal whose command has expired stays on its installed timing.")],
  };
}

function createDaemonButtons(daemon) {
  const hold = { title: "Hold the running timings", command: { action: "hold" },
    details: createParagraph("No plan is made or sent until someone resumes planning. A waiting plan is declined.") };
  const rollback = createCommandButton("Roll back", () => describeRollback(daemon.plan));
  return [
    daemon.held ? createCommandButton("Resume", () => ({ title: "Resume planning", command: { action: "resume" } }))
      : createCommandButton("Hold", () => hold),
    Object.assign(rollback, { disabled: !daemon.plan, title: daemon.plan ? `Undo plan ${daemon.plan}` : "No plan is in force" }),
  ];
}
