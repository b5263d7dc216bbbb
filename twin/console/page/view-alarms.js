// The alarms of the period, up to the selected time.

registerView({
  name: "alarms", title: "Alarms", order: 70, applies: hasStream, render: renderAlarms,
  html: `<article><h2>Alarms</h2><div id="alarm-list"></div><p id="alarm-limit" class="note"></p></article>`,
});

function renderAlarms(context) {
  const { run } = context, plansByAlarm = Map.groupBy(run.plans.filter(isUpTo(context)), (plan) => plan.alarm_id);
  const createPlanLinks = (alarm) => plansByAlarm.get(alarm.id)?.map((plan) =>
    createElement("div", {}, createLink(`plan ${plan.id}`, { view: "plans", plan: plan.id }), ` (${plan.status})`));
  renderTable("alarm-list", run.alarms.filter(isUpTo(context)).toReversed(), {
    Time: (a) => createTime(a.time), Kind: (a) => createBadge(a.kind), Location: createAlarmLocation, Detail: (a) => a.detail, Plans: createPlanLinks,
  }, "No alarms in this period.");
  updateChildren("alarm-limit", run.alarms.length >= run.row_limit &&
    `Only the latest ${formatNumber(run.row_limit)} alarms of the period are listed. "graphtsc-twin alarms --limit 0" lists all.`);
}
