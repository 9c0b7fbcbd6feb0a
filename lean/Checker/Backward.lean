import Checker.Facts

/-! # The backward pass

A linear form is an array of coefficients, by slot. From the last node to the first, each
coefficient is traded for the slot's line and its lower bound, until only constants are left.
-/

namespace TorchLean

/-- Add `m` times these edges to a form. -/
def scatter (m : Nat) : @& List Edge → Array Nat → Array Nat
  | [], form => form
  | e :: rest, form => scatter m rest (form.setIfInBounds e.slot (form[e.slot]! + m * e.weight))

/-- Trade `c` times a slot for `m` times its line, and the rest for its lower bound. -/
@[inline] def Fact.trade (f : Fact) (c m : Nat) (form : Array Nat) : Array Nat :=
  let m := min m (c / f.line.divisor)
  let form := scatter (c - m * f.line.divisor) f.floor form
  if m = 0 then form else scatter m f.line.edges form

/-- How much of `c` to pass through a line. No proof looks inside. -/
@[inline] def portion (line : Line) (c s : Nat) (slopes : List Edge) : Nat :=
  let slope := match slopes with
    | hint :: _ => if hint.slot = s then hint.weight else line.slope
    | [] => line.slope
  if fullSlope ≤ slope then c else c / line.divisor / fullSlope * slope

/-- Eliminate the first `n` nodes. The slopes come by falling slot. -/
def eliminate (facts : @& Facts) (slopes : @& List Edge) : (n : Nat) → Array Nat → Array Nat
  | 0, form => form
  | i + 1, form =>
    let plus := form[slot i]!
    let minus := form[slot i true]!
    if plus = minus then eliminate facts slopes i form else
      let s := slot i (plus < minus)
      let c := plus - minus + (minus - plus)
      let slopes := slopes.dropWhile (s < ·.slot)
      let f := facts.at s
      eliminate facts slopes i (f.trade c (portion f.line c s slopes) form)

/-- A lower bound of `objective`, a form on the first `n` nodes. Each multiplier's term is taken
out of it and bounded by its slot's lower bound, which is how splits are used. -/
def lowest (p : Precision) (facts : Facts) (n : Nat) (objective slopes multipliers : List Edge) :
    Int :=
  let multipliers := multipliers.filter fun e => slot 0 ≤ e.slot ∧ e.slot < slot n
  let form := scatter 1 (objective ++ multipliers.map Edge.negated) (.replicate (slot n) 0)
  let form := eliminate facts slopes n form
  (multipliers.map fun e => e.weight * (facts.at e.slot).lower).sum
    + ((form[0]! : Int) - form[1]!) * p.unit + ((form[2]! : Int) - form[3]!) * p.grain

end TorchLean
