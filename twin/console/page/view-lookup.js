// What a signal was running at the selected time.

let lookupError = null;

registerView({
  name: "lookup", title: "Look up", order: 55, applies: hasStream, render: renderLookup,
  html: `
    <article>
      <h2>What was a signal running?</h2>
      <form id="lookup">
        <label>Signal <select name="signal"></select></label>
        <label>Time <input name="at" placeholder="17:42 or 2027-01-04 17:42" title="Without a time, the selected time is used" maxlength="100"></label>
        <button class="main">Find</button>
      </form>
    </article>
    <article id="found"></article>`,
  mount() {
    const form = $("lookup");
    form.signal.onchange = () => navigate({ signal: form.signal.value });
    form.onsubmit = async (event) => {
      event.preventDefault();
      const changes = { signal: form.signal.value };
      lookupError = null;
      try {
        await (form.at.value.trim() ? goToTime(form.at.value, changes) : navigate(changes));
        form.at.value = "";
      } catch (error) {
        lookupError = { message: error.message, route: formatRoute(shell.route) };
        requestRender();
      }
    };
  },
});

async function fetchState({ run, time, timeMs, isOffline }, signal) {
  if (!isOffline) return (await fetchJson("running", { run: run.id, signal, at: time })).twin;
  const state = (await fetchJson("signal-states"))[signal].findLast((each) => Date.parse(each.time) <= timeMs);
  if (!state || !isInPeriod(timeMs)) throw new Error("this report does not cover that time");
  const plan = [...run.earlier_plans, ...run.plans].find(({ id }) => id === state.plan_id);
  return { ...state, plan, in_transition: timeMs < Date.parse(state.in_step_at) };
}

async function renderLookup(context) {
  const { run, params, time } = context, signal = params.signal ?? Object.keys(run.names)[0];
  setOptions($("lookup").signal, Object.entries(run.names), signal);
  if (lookupError && lookupError.route !== formatRoute(shell.route)) {
    lookupError = null;
    $("lookup").at.value = "";
  }
  try {
    if (lookupError) throw new Error(lookupError.message);
    if (!time) throw new Error(`run ${run.id} has no readings yet`);
    if (!Object.hasOwn(run.names, signal)) throw new Error(`run ${run.id} has no signal ${signal}`);
    updateChildren("found", describeState(context, signal, await fetchState(context, signal)));
  } catch (error) {
    updateChildren("found", createElement("p", { className: "error" }, `No answer: ${error.message}.`));
  }
}

function describeState({ run, time }, signal, state) {
  const { plan } = state, isOnStreet = ["approve", "auto"].includes(run.mode);
  const name = state.plan_id ? createLink(`plan ${state.plan_id}`, { view: "plans", plan: state.plan_id })
    : state.cause === "reported" ? "a timing that is not a plan in this log" : "its installed timing";
  const since = state.since ? `since ${formatTime(state.since)}` : `since run ${run.id} began, at ${formatTime(run.first_time)}`;
  const street = !isOnStreet ? "Its own timing: no command was sent. The timing above ran only in the twin."
    : state.cause === "presumed expired" ? "Presumed: its controller was silent, and its command had expired."
    : state.since ? "The same, by its controller's reports." : "Presumed: its controller had reported no other timing in this run.";
  return [
    createElement("h2", { className: "answer" }, createSignalLink(signal), ` at ${formatTime(time)} ran `, name, `, ${since}`),
    createDefinitionList([
      ["Timing", createElement("div", {}, formatTiming(state), createTimingBars(state))],
      state.steering && ["Steering", state.steering],
      state.in_transition && ["In transition", `until ${formatTime(state.in_step_at)}`],
      ["On the street", street],
      plan && ["Applied", `${formatTime(plan.applied_at)}, by ${plan.decided_by ?? "the daemon"}, in run ${plan.run_id}`],
      plan && ["Trigger", plan.alarm ? `an alarm: ${plan.alarm.detail}` : plan.trigger],
      plan && ["Reason", plan.reason],
    ]),
  ];
}
