"""A supervisor with an in-memory log, broker and controllers."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

from graphtsc.networks.plan import get_installed_plan
from graphtsc.networks.roads import Network
from graphtsc.networks.rules import TimingRules, apply_timing_rules
from graphtsc.networks.signal import Interval, Program, Timing
from graphtsc.twin.supervisor import effects, events
from graphtsc.twin.supervisor.core import Supervisor
from graphtsc.twin.supervisor.parameters import SupervisorParameters
from graphtsc.twin.supervisor.states import Action, Mode, PlanStatus, RecoveredState

INTERVALS = Interval(0, "Gr", 40), Interval(1, "yr", 4), Interval(2, "rG", 40), Interval(3, "ry", 4)
NETWORK = Network(
    {}, {}, {name: apply_timing_rules(Program(name, "static", INTERVALS, 0), TimingRules()) for name in "ABC"}
)
INSTALLED = get_installed_plan(NETWORK)
START = datetime(2027, 1, 4, 7, tzinfo=UTC)


def make_timing(offset_s):
    return Timing((30, 4, 30, 4), offset_s % 68)


class FakeController:
    """The rules of docs/protocol.md, written apart from the simulated street's controller."""

    def __init__(self):
        self.running = self.newest = self.refused_plan_id = None
        self.is_online, self.is_refusing = True, False
        self.policy, self.fault = None, ""

    def receive_command(self, command):
        order = command.start, command.plan_id
        if self.running and order == (self.running.start, self.running.plan_id):
            self.running = replace(self.running, expires=max(self.running.expires, command.expires))
        elif not self.newest or order > self.newest:
            self.newest, self.refused_plan_id = order, command.plan_id if self.is_refusing else None
            self.running = self.running if self.is_refusing else command


class Harness:
    def __init__(self, mode=Mode.AUTO, **parameters):
        self.parameters, self.now = SupervisorParameters(mode, **parameters), START
        self.controllers = {name: FakeController() for name in NETWORK.signals}
        self.plans, self.published, self.effects = {}, [], []
        self.is_broker_up = self.is_database_up = self.is_feed_up = True
        self.is_held, self.offset_s, self.frame_values = False, 0, {}
        self.restart_daemon()

    @property
    def deployed(self):
        statuses = PlanStatus.APPLIED, PlanStatus.PENDING, PlanStatus.ROLLED_BACK
        return [record for record in self.plans.values() if record.status in statuses]

    @property
    def alarms(self):
        return [effect.alarm for effect in self.effects if isinstance(effect, effects.RaiseAlarm)]

    def get_timings(self):
        return {name: c.running.timing if c.running else INSTALLED[name] for name, c in self.controllers.items()}

    def restart_daemon(self):
        deployed = self.deployed if self.parameters.mode is not Mode.SHADOW else []
        rollbacks = [record for record in deployed if record.is_rollback]
        recovered = RecoveredState(
            self.is_held, *(records[-1] if records else None for records in (deployed, rollbacks))
        )
        self.supervisor = Supervisor(NETWORK, self.parameters, recovered)
        self.twin_plan, self.job, self.tick_count, self.is_broker_up = dict(INSTALLED), None, 0, True

    def dispatch_event(self, event):
        answers = [answer for effect in self.supervisor.handle_event(event) if (answer := self.execute_effect(effect))]
        for answer in answers:
            self.dispatch_event(answer)

    def execute_effect(self, effect):
        self.effects.append(effect)
        match effect:
            case effects.StorePlan(record, command):
                plan_id = (record.id or len(self.plans) + 1) if self.is_database_up else None
                if plan_id:
                    self.plans[plan_id] = replace(record, id=plan_id)
                return events.PlanStored(self.now, replace(record, id=plan_id), command)
            case effects.UpdatePlan(plan_id, columns):
                fields = {name: value for name, value in columns.items() if name in ("status", "confirmations")}
                self.plans[plan_id] = replace(self.plans[plan_id], **fields)
            case effects.PublishCommand(signal, command):
                self.published.append((signal, command))
                if self.is_broker_up and self.controllers[signal].is_online:
                    self.controllers[signal].receive_command(command)
            case effects.StartPlanning(fixed_signals):
                self.job = dict(self.twin_plan), fixed_signals
            case effects.FollowController():
                self.twin_plan[effect.signal] = effect.timing
            case effects.ApplyToTwin(_, plan):
                self.twin_plan = dict(plan)
            case effects.AnswerCommand(command, True) if command.action not in (Action.APPROVE, Action.REJECT):
                self.is_held = command.action is not Action.RESUME
        return None

    def advance_minutes(self, minutes):
        for _ in range(3 * minutes):
            self.now += timedelta(seconds=20)
            self.send_reports()
            if self.now.second == 0 and self.is_feed_up and self.is_broker_up:
                self.dispatch_event(events.ReadingsAccepted(self.now, 60))
                self.send_frame()
            self.dispatch_event(events.TimerElapsed(self.now))

    def send_frame(self, **values):
        self.tick_count += 1
        frame = events.FrameEstimated(
            self.now, self.now, dict(self.twin_plan), self.tick_count, 60, 48, 1, 1, 900, 50, 100
        )
        self.dispatch_event(replace(frame, **self.frame_values | values))

    def send_reports(self):
        for name, controller in self.controllers.items():
            if controller.running and self.now >= controller.running.expires:
                controller.running = None
            if controller.is_online and self.is_broker_up:
                running = controller.running
                logged = [(record.id, record.plan[name]) for record in self.deployed]
                is_logged = bool(running) and (running.plan_id, running.timing) in logged
                since = running.start if running else self.now
                self.dispatch_event(
                    events.ControllerReported(
                        self.now,
                        name,
                        self.now,
                        running,
                        since,
                        is_logged,
                        controller.refused_plan_id,
                        policy=controller.policy,
                        fault=controller.fault,
                    )
                )

    def finish_planning(self, *, is_accepted=True, signals="ABC"):
        (base_plan, fixed_signals), self.job, self.offset_s = self.job, None, self.offset_s + 1
        plan = base_plan | {name: make_timing(self.offset_s) for name in signals if name not in fixed_signals}
        self.dispatch_event(events.PlanChecked(self.now, plan, base_plan, is_accepted, "checked", gain=0.2))
        return plan

    def apply_new_plan(self):
        for _ in range(30):
            if self.job:
                break
            self.advance_minutes(1)
        plan = self.finish_planning()
        self.advance_minutes(1)
        return plan

    def give_command(self, action, plan_id=None, expected_plan_id=None):
        target_plan = next((record.plan for record in self.deployed if record.id == plan_id), None)
        command = events.OperatorCommand(
            self.now, 1, Action(action), "day shift", "", plan_id, expected_plan_id, target_plan
        )
        self.dispatch_event(command)
        return next(effect for effect in reversed(self.effects) if isinstance(effect, effects.AnswerCommand))

    def set_broker(self, is_up):
        self.is_broker_up = is_up
        self.dispatch_event(events.BrokerStateChanged(self.now, is_up))

    def set_database(self, is_up):
        self.is_database_up = is_up
        self.dispatch_event(events.DatabaseStateChanged(self.now, is_up))
