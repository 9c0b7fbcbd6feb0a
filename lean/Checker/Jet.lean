import Checker.Interval

/-! # A formula near a point, to second order

For `h` in `span`, the formula is `value + h * (slope + h * bend)` at a distance `h` from the point.
This is algebra alone: no function is differentiated.
-/

namespace TorchLean

structure Jet where
  (value slope bend : Interval)

namespace Jet

def any : Jet := ⟨.any, .any, .any⟩
def constant (c : Interval) : Jet := ⟨c, .point zero, .point zero⟩

@[inline] def secant (a : Jet) (span : Interval) : Interval := a.slope + span * a.bend
def range (a : Jet) (span : Interval) : Interval := a.value + span * a.secant span

def mul (span : @& Interval) (a b : @& Jet) : Jet :=
  let secant := b.secant span
  ⟨a.value * b.value, a.value * b.slope + a.slope * b.value,
    a.value * b.bend + a.slope * secant + a.bend * (b.value + span * secant)⟩

def _root_.TorchLean.Interval.nonzero (a : Interval) : Bool := less zero a.low || less a.high zero

def inv (span : Interval) (a : Jet) : Jet :=
  let range := a.range span
  if a.value.nonzero && range.nonzero then
    let inverse := a.value.inv
    let ratio := a.slope * inverse
    ⟨inverse, -(ratio * inverse), inverse * (ratio * a.secant span + -a.bend) * range.inv⟩
  else any

end Jet

def Formula.jet (span : @& Interval) (x : @& Jet) : @& Formula Interval → Jet
  | const c => .constant c
  | var _ => x
  | add a b =>
    let (a, b) := (a.jet span x, b.jet span x)
    ⟨a.value + b.value, a.slope + b.slope, a.bend + b.bend⟩
  | mul a b => .mul span (a.jet span x) (b.jet span x)
  | neg a => let a := a.jet span x; ⟨-a.value, -a.slope, -a.bend⟩
  | inv a => .inv span (a.jet span x)
  | of outer inner => outer.jet span (inner.jet span x)
  | max .. | ifPositive .. => .any

def Formula.inFloats : Formula Rat → Formula Interval
  | const c => const (.ofRat c)
  | var k => var k
  | add a b => add a.inFloats b.inFloats
  | mul a b => mul a.inFloats b.inFloats
  | neg a => neg a.inFloats
  | inv a => inv a.inFloats
  | of outer inner => of outer.inFloats inner.inFloats
  | max .. | ifPositive .. => const .any

end TorchLean
