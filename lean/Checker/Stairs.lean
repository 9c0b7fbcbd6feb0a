import Checker.Interval

/-! # Functions that take only whole values -/

namespace TorchLean

/-- At a rational. `whole` has none of its own. -/
def Stairs.at (x : Rat) : Stairs → Int
  | floor | whole => x.floor
  | ceiling => x.ceil
  | truncation => if 0 ≤ x then x.floor else x.ceil
  | nearest =>
    let n := (x + 1 / 2).floor
    if n = x + 1 / 2 ∧ n % 2 = 1 then n - 1 else n

def Stairs.value (kind : Stairs) (x : Float) : Interval :=
  if known x then .ofRat (kind.at (exactly x)) else .any

def Stairs.image (kind : Stairs) (x : Interval) : Interval :=
  match kind with
  | whole => ⟨(value ceiling x.low).low, (value floor x.high).high⟩
  | _ => ⟨(value kind x.low).low, (value kind x.high).high⟩

/-- Holds the result less the argument. -/
def Stairs.moves : Stairs → Interval
  | floor => ⟨-one, zero⟩
  | ceiling => ⟨zero, one⟩
  | nearest => ⟨-half, half⟩
  | truncation => ⟨-one, one⟩
  | whole => .point zero

end TorchLean
