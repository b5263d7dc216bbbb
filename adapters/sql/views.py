"""The queries of the log's views, which docs/schema.md documents."""

VIEWS = {
    "applied_plans": """
        SELECT plans.id AS plan_id, runs.site, runs.mode, plans.applied_at, plans."trigger", alarms.detail AS alarm,
            plans.decided_by, plans.reason, plans.predicted_gain, plans.simulated_gain, plans.observed_gain
        FROM plans JOIN runs ON runs.id = plans.run_id LEFT JOIN alarms ON alarms.id = plans.alarm_id
        WHERE plans.applied_at IS NOT NULL
    """,
    "signal_history": """
        SELECT transitions.run_id, transitions.signal, transitions.place, transitions.time AS since,
            lead(transitions.time) OVER (
                PARTITION BY transitions.signal, transitions.run_id, transitions.place
                ORDER BY transitions.time, transitions.id
            ) AS until,
            transitions.in_step_at, transitions.to_cycle_s AS cycle_s, transitions.to_offset_s AS offset_s,
            transitions.plan_id, transitions.cause, plans.decided_by, plans.reason
        FROM transitions LEFT JOIN plans ON plans.id = transitions.plan_id
    """,
}
