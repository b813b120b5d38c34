"""The records that tie a run to its parent, its children and the budgets that it draws on."""

from msgspec import Struct

Amounts = dict[str, int]  # By the names of the fields of Budget.


class Kin(Struct, array_like=True, frozen=True):
    session_id: str
    run_id: str


class Purse(Struct, array_like=True):
    """One measure of a budget. It covers its run and all that the run starts."""

    amount: int
    used: int = 0
    reserved: int = 0  # For attempts under way, and as the shares of descendants.

    @property
    def free(self) -> int:
        return max(0, self.amount - self.used - self.reserved)


class Child(Struct, array_like=True):
    run_id: str
    since: int  # A sequence.
    asked: Amounts
    is_held: bool = True  # It waits for its turn, or for its share.

    @property
    def kin(self) -> Kin:
        return Kin(self.run_id, self.run_id)


class Origin(Struct, array_like=True):
    parent: Kin
    wait_id: str
    delegation: bytes  # A Delegation.
    # For each measure, the nearest ancestor with a purse. The run's share comes from it, and
    # without a share the run spends from it directly.
    payers: dict[str, Kin]
    is_job: bool = False  # It then has no payers, and a `wait_id` only if it is waited for.
