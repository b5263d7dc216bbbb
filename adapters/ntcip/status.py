"""What a controller runs now."""

from dataclasses import dataclass

from graphtsc.adapters.ntcip import objects as o
from graphtsc.adapters.ntcip.client import SnmpClient
from graphtsc.adapters.ntcip.objects import FreeStatus

MIN_BACKUP_S = 5
_OIDS = o.PATTERN_STATUS, o.PATTERN_CONTROL, o.FREE_STATUS, o.FLASH_STATUS, o.BACKUP_TIME


@dataclass(frozen=True)
class ControllerStatus:
    running_pattern: int
    selected_pattern: int
    free_status: int
    flash_status: int
    backup_s: int

    @property
    def is_flashing(self) -> bool:
        """`running_pattern` shows only a programmed flash, and not that of a conflict monitor or a police panel."""
        return self.flash_status != o.NOT_FLASH or self.running_pattern == o.FLASH

    @property
    def pattern_number(self) -> int | None:
        if self.is_flashing:
            return o.FLASH
        return self.running_pattern if 0 <= self.running_pattern < o.FLASH else None

    @property
    def is_pattern_invalid(self) -> bool:
        return self.free_status >= FreeStatus.BAD_PLAN

    def is_running(self, pattern: int, *, is_free: bool) -> bool:
        """A controller may report a pattern without a cycle as free."""
        if is_free:
            is_programmed_free = self.running_pattern == o.FREE and self.free_status == FreeStatus.COORD_FREE
            return is_programmed_free or (self.running_pattern == pattern and not self.is_pattern_invalid)
        return self.running_pattern == pattern and self.free_status in (FreeStatus.NOT_FREE, FreeStatus.TRANSITION_FREE)

    def describe_operation(self) -> str:
        if self.is_flashing:
            kind = "a programmed flash" if self.flash_status == o.NOT_FLASH else f"unitFlashStatus {self.flash_status}"
            return f"the controller is in flash ({kind})"
        if self.running_pattern != o.FREE and self.free_status == FreeStatus.NOT_FREE:
            return f"the controller runs pattern {self.running_pattern}"
        cause = FreeStatus(self.free_status) if self.free_status in FreeStatus else FreeStatus.OTHER
        return f"the controller runs free ({cause.name.lower().replace('_', ' ')})"

    def find_write_blocker(self) -> str:
        """Why the gateway may not take or keep control, or an empty string."""
        if self.is_flashing:
            return self.describe_operation()
        if self.backup_s < MIN_BACKUP_S:
            return f"its backup timer is disabled or under {MIN_BACKUP_S} s (unitBackupTime is {self.backup_s})"
        return ""


async def read_status(client: SnmpClient) -> ControllerStatus:
    return ControllerStatus(*(await client.read_integers(_OIDS)).values())
