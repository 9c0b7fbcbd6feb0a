"""Adding steps to a program that is already lowered. No position of a certificate moves."""

from dataclasses import replace

from torchlean.relaxation._program import Program, Step


class Rewiring:
    """Copies the steps in turn. One that is added may take the place of one that was copied."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._spare = max(step.start + step.size for step in program.steps)
        self.steps: list[Step] = []
        self.copies: list[int] = []
        """The new number of each step."""
        self.stand_ins: list[int] = []
        """The step that its readers read now."""

    def copy(self, step: Step) -> None:
        new = self.stand_ins.__getitem__
        sources, context = tuple(map(new, step.sources)), tuple(map(new, step.context))
        self.copies.append(len(self.steps))
        self.stand_ins.append(len(self.steps))
        self.steps.append(step._replace(sources=sources, context=context))

    def add(self, step: Step) -> int:
        self.steps.append(step._replace(start=self._spare))
        self._spare += step.size
        return len(self.steps) - 1

    def finish(self) -> Program:
        output = self.stand_ins[self._program.output]
        return replace(self._program, steps=tuple(self.steps), output=output)
