/-! # Fixed-point facts about a run

Each node has two *slots*, one for its value and one for minus its value, both times `unit`.
An upper bound is then a lower bound of the other slot, and every coefficient is a `Nat`, which
is a machine word up to 2⁶³ and exact beyond. Slots 0 to 3 hold ±`unit` and ±`grain`.
-/

namespace TorchLean

/-- Any precision is sound. -/
structure Precision where
  unit : Nat
  /-- A second, smaller constant, so that one word need not hold all of a constant's bits. -/
  grain : Nat
  /-- What the largest weight of a row becomes. -/
  weight : Nat
  /-- What a coefficient of 1 becomes in a backward pass. -/
  objective : Nat
  unit_pos : 0 < unit

@[inline] def slot (node : Nat) (negated := false) : Nat := node + node + if negated then 5 else 4

@[inline] def flip (s : Nat) : Nat := if s % 2 = 0 then s + 1 else s - 1

/-- A term of a linear form. -/
structure Edge where
  slot : Nat
  weight : Nat
  /-- In a row, how many sixteenths the true weight may differ by. -/
  slack : Nat := 0

def Edge.negated (e : Edge) : Edge := { e with slot := flip e.slot }

def Edge.cons (slot weight : Nat) (rest : List Edge) : List Edge :=
  if weight = 0 then rest else { slot, weight } :: rest

/-- `rest` plus a constant that is at most `k`. -/
def plusConstant (p : Precision) (k : Int) (rest : List Edge) : List Edge :=
  let whole := k / p.unit
  Edge.cons (if whole < 0 then 1 else 0) whole.natAbs <|
    Edge.cons 2 ((k % p.unit).toNat / p.grain) rest

/-- The slope 1. -/
abbrev fullSlope : Nat := 16777216

/-- `divisor` times a slot is at least the sum of `edges`, which are on earlier nodes. -/
structure Line where
  divisor : Nat
  edges : List Edge
  /-- How much of a coefficient goes through the line if there is no hint. -/
  slope : Nat := fullSlope
  deriving Inhabited

/-- What is known of a slot. -/
structure Estimate where
  lower : Int
  line : Line
  deriving Inhabited

/-- An estimate, with its lower bound also as `gain - loss` and as a form. -/
structure Fact extends Estimate where
  gain : Nat
  loss : Nat
  floor : List Edge
  deriving Inhabited

/-- A lesser slope turns a ReLU's line about the origin, not about its lower bound. The search
counts on that: a better bound here would change the default slopes of later layers. -/
def Estimate.pivot (e : Estimate) : Int := if e.line.divisor = 1 then min e.lower 0 else e.lower

def Fact.of (p : Precision) (e : Estimate) : Fact :=
  { e with gain := e.lower.toNat, loss := (-e.lower).toNat, floor := plusConstant p e.pivot [] }

/-- By slot. -/
abbrev Facts := Array Fact

@[inline] def Facts.at (facts : Facts) (s : Nat) : Fact := facts[s]!

def Facts.record (facts : Facts) (p : Precision) (s : Nat) (e : Estimate) : Facts :=
  facts.setIfInBounds s (.of p e)

/-- Raise a slot's lower bound. -/
def Facts.narrow (facts : Facts) (p : Precision) (s : Nat) (lower : Int) : Facts :=
  let known := facts.at s
  if known.lower < lower then facts.record p s { lower, line := known.line } else facts

/-- No run has these facts. -/
def Facts.crossed (facts : Facts) (nodes : Nat) : Bool :=
  (List.range nodes).any fun i => 0 < (facts.at (slot i)).lower + (facts.at (slot i true)).lower

end TorchLean
