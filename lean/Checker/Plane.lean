import Checker.Combination
import Checker.Curve
import Checker.Stairs

/-! # The range of each op, and planes below and above it

The slopes are those of the Python checker, and are only proposed. Each plane is then lowered until
interval arithmetic shows it to be below the op.
-/

namespace TorchLean

@[inline] def Op.first : Op → Nat
  | copy a | relu a | gate a _ | product a _ | curve _ a | stairs _ a => a

@[inline] def Op.second : Op → Nat
  | copy b | relu b | gate _ b | product _ b | curve _ b | stairs _ b => b

/-- Of the exact result, for operands in `x` and `y`. -/
def Op.image (curves : @& Curves) (x y : @& Interval) : @& Op → Interval
  | copy _ => x
  | relu _ => x.larger (.point zero)
  | gate .. =>
    if atMost y.high zero then .point zero else if less zero y.low then x else x.hull (.point zero)
  | product a b => if a = b then (x * x).meet ⟨(Interval.point zero).dip one x, unknown⟩ else x * y
  | curve f _ => curves.image f x
  | stairs kind _ => kind.image x

def Op.defined (x : Interval) (limit : Float) : Op → Bool
  | curve .. => atMost x.size limit
  | _ => true

/-- ±(the op) is at least `p` times its first operand, plus `q` times its second, less `loss`. -/
structure Plane where
  (p q loss scale : Float)

@[noinline] def sign (negated : Bool) : Float := if negated then -one else one

/-- The slope of the lowest line above a ReLU. No proof looks inside. -/
@[noinline] def chord (x : @& Interval) : Float :=
  if x.high ≤ zero then zero else if zero ≤ x.low then one else x.high / (x.high - x.low)

/-- At most ±x − p · x. -/
@[inline] def passing (negated : Bool) (p : Float) (x : Interval) : Float :=
  ((.point (sign negated) + -.point p) * x).low

/-- At most 0 − p · x. -/
@[inline] def blocked (p : Float) (x : Interval) : Float := leastProduct (-p) x

def reluOffset (negated : Bool) (p : Float) (x : @& Interval) : Float :=
  if !negated && atMost zero p && atMost p one then zero
  else lesser (passing negated p ⟨zero, x.high⟩) (blocked p ⟨x.low, zero⟩)

def gateOffset (negated : Bool) (p : Float) (x switch : Interval) : Float :=
  if atMost switch.high zero then blocked p x
  else if less zero switch.low then passing negated p x
  else lesser (passing negated p x) (blocked p x)

/-- ±xy − px − qy is (±x − q)(y ∓ p) ∓ pq. -/
def productOffset (negated square : Bool) (p q : Float) (x y : Interval) : Float :=
  if square && !negated then (-(Interval.point p + .point q)).dip one x else
    let p := (Interval.point p).signed negated
    ((x.signed negated + -.point q) * (y + -p) + -(p * .point q)).low

/-- With a `hint` from 0 to 1, or an unknown one for the default. The result may be off by
`slack`. -/
def Op.plane (curves : @& Curves) (x y : @& Interval) (slack : Float) (negated : Bool)
    (hint : Float) :
    @& Op → Plane :=
  let make p q offset : Plane := ⟨p, q, slack +↑ -offset, termScale p x +↑ termScale q y⟩
  let hinted default := clamp (pick (known hint) hint default) zero one
  fun
  | copy _ => make (sign negated) zero zero
  | relu _ =>
    let p := if negated then -chord x else hinted (128 * (chord x - half) + half)
    make p zero (reluOffset negated p x)
  | gate .. =>
    let p := if y.high ≤ zero then zero else if zero < y.low then sign negated
      else if negated then -chord x else one - chord x
    make p zero (gateOffset negated p x y)
  | product a b =>
    let tilt := hinted half - half
    let p := sign negated * ((y.low + y.high) * half + tilt * (y.high - y.low))
    let q := sign negated * (x.low + x.high) * half + tilt * (x.high - x.low)
    make p q (productOffset negated (a = b) p q x y)
  | curve f _ =>
    let line := (f.signedShape negated).line x (hinted half)
    make line.1 zero (curves.least f negated x line.1 line.2)
  | stairs kind _ =>
    let image := kind.image x
    if image.low < image.high then make (sign negated) zero (kind.moves.signed negated).low
    else make zero zero (image.signed negated).low

end TorchLean
