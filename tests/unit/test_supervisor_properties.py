"""The supervisor's guarantees, under any order of commands, reports, outages, restarts and timers."""

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from graphtsc.twin.supervisor import effects, events
from graphtsc.twin.supervisor.states import Action, JobKind, Mode, PlanStatus
from tests.unit.supervisor_harness import INSTALLED, Harness


class AuditedHarness(Harness):
    """Checks each effect against the log as it stands at that moment."""

    def __init__(self, mode):
        self.accepted_plans, self.approved_ids = [], set()
        super().__init__(mode)

    def dispatch_event(self, event):
        if isinstance(event, events.PlanChecked) and event.is_accepted:
            self.accepted_plans.append(event.plan)
        if isinstance(event, events.OperatorCommand) and event.action is Action.APPROVE:
            self.approved_ids.add(event.plan_id)
        super().dispatch_event(event)

    def execute_effect(self, effect):
        match effect:
            case effects.PublishCommand(signal, command):
                record = self.audit_deployment(command.plan_id)
                assert self.parameters.mode is not Mode.SHADOW and self.is_broker_up
                assert command.timing == record.plan[signal] or (
                    record.is_rollback and command.timing == INSTALLED[signal]
                )
                running = self.controllers[signal].running
                is_expired_everywhere = not any(each.running for each in self.controllers.values())
                is_old = self.now - record.time > 2 * self.parameters.command_lifetime
                assert running or command.timing == INSTALLED[signal] or not (is_old and is_expired_everywhere)
            case effects.ApplyToTwin(plan_id, plan):
                assert self.audit_deployment(plan_id).plan == plan
            case effects.StartPlanning():
                assert not self.is_held and not self.job
            case effects.StorePlan(record) if record.status is not PlanStatus.REJECTED and not record.is_rollback:
                assert not self.is_held
        return super().execute_effect(effect)

    def audit_deployment(self, plan_id):
        record = self.plans[plan_id]
        assert self.is_database_up and record.status is PlanStatus.APPLIED
        assert not any(later.is_rollback and later.id > plan_id for later in self.deployed)
        if record.is_rollback:
            for name, timing in record.plan.items():
                assert timing in [INSTALLED[name], *(plan[name] for plan in self.accepted_plans)]
        else:
            assert record.plan in self.accepted_plans
            assert self.parameters.mode is not Mode.APPROVE or plan_id in self.approved_ids
        return record


class SupervisorMachine(RuleBasedStateMachine):
    @initialize(mode=st.sampled_from([Mode.AUTO, Mode.AUTO, Mode.APPROVE, Mode.SHADOW]), plan_count=st.integers(0, 2))
    def start_daemon(self, mode, plan_count):
        self.harness = AuditedHarness(mode)
        for plan_id in range(1, plan_count + 1):
            self.harness.apply_new_plan()
            self.harness.give_command(Action.APPROVE, plan_id)
        self.harness.advance_minutes(1)

    @rule(minutes=st.sampled_from([1, 2, 4, 11, 16]))
    def advance_time(self, minutes):
        self.harness.advance_minutes(minutes)

    @precondition(lambda self: self.harness.job)
    @rule(is_accepted=st.booleans(), signals=st.sampled_from(["ABC", "AB", "C"]))
    def finish_planning(self, is_accepted, signals):
        self.harness.finish_planning(is_accepted=is_accepted, signals=signals)

    @precondition(lambda self: self.harness.job)
    @rule()
    def fail_planning(self):
        self.harness.job = None
        self.harness.dispatch_event(events.JobFailed(self.harness.now, JobKind.PLANNING, "killed"))

    @precondition(lambda self: self.harness.is_database_up)
    @rule(action=st.sampled_from(Action), age=st.sampled_from([None, 0, 1]), expected_age=st.sampled_from([None, 0, 1]))
    def give_command(self, action, age, expected_age):
        ids = (None if each is None else len(self.harness.plans) - each for each in (age, expected_age))
        plan_count, was_held = len(self.harness.deployed), self.harness.is_held
        if not self.harness.give_command(action, *ids).is_accepted:
            assert (len(self.harness.deployed), self.harness.is_held) == (plan_count, was_held)

    @rule(name=st.sampled_from("ABC"), attribute=st.sampled_from(["is_online", "is_refusing"]))
    def toggle_controller(self, name, attribute):
        controller = self.harness.controllers[name]
        setattr(controller, attribute, not getattr(controller, attribute))

    @rule(service=st.sampled_from(["broker", "database", "feed"]), is_up=st.sampled_from([True, True, False]))
    def set_service(self, service, is_up):
        if service == "feed":
            self.harness.is_feed_up = is_up
        else:
            getattr(self.harness, f"set_{service}")(is_up)

    @precondition(lambda self: self.harness.is_database_up)
    @rule(downtime_minutes=st.sampled_from([0, 3, 30]))
    def restart_daemon(self, downtime_minutes):
        self.harness.now += downtime_minutes * self.harness.parameters.renewal_interval
        self.harness.restart_daemon()

    @invariant()
    def check_hold(self):
        assert self.harness.supervisor.get_status(self.harness.now)["held"] == self.harness.is_held

    @invariant()
    def check_that_revoked_plans_end(self):
        harness = self.harness
        for rollback in (record for record in harness.deployed if record.is_rollback):
            for running in filter(None, (controller.running for controller in harness.controllers.values())):
                assert (
                    running.plan_id >= rollback.id
                    or running.expires <= rollback.time + harness.parameters.command_lifetime
                )


TestSupervisor = SupervisorMachine.TestCase
TestSupervisor.settings = settings(max_examples=150, stateful_step_count=40)
