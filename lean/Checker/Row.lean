import Spec
import Checker.Facts

/-! # Sums in fixed point, and their float32 envelope

All totals here are in units of `1 / (divisor * unit)`.
-/

namespace TorchLean

/-- `divisor` times a sum is `edges`, but for their slack and for rounding. -/
structure Row where
  divisor : Nat
  edges : List Edge
  negated : List Edge
  rounds : Bool

/-- A power of two that makes the largest weight about `p.weight`. No proof looks inside. -/
def divisorFor (p : Precision) (terms : List Term) : Nat :=
  if terms.all (·.weight.den == 1) then p.weight else
    let bits := terms.map fun t => t.weight.num.natAbs.log2 + 8 - t.weight.den.log2
    2 ^ (p.weight.log2 + 8 - bits.foldl max 0)

def Edge.of (divisor : Nat) (t : Term) : Edge :=
  let scaled := t.weight.abs * divisor
  let weight := ((2 * scaled.num.toNat + scaled.den) / (2 * scaled.den))
  { slot := TorchLean.slot t.source (t.weight < 0), weight
    slack := (16 * ((scaled - weight).abs + t.drift * divisor)).ceil.toNat }

def Row.of (p : Precision) (terms : List Term) (rounds : Bool) : Row :=
  let divisor := max 1 (divisorFor p terms)
  let edges := terms.map (.of divisor)
  { divisor, edges, negated := edges.map Edge.negated, rounds }

/-- The terms read only the first `n` nodes, and are few enough to have an envelope. -/
def admissible (n : Nat) (terms : List Term) : Bool :=
  terms.all (·.source < n) && terms.length < 2 ^ 24

@[inline] def total (edges : List Edge) (f : Edge → Nat) : Nat := edges.foldl (· + f ·) 0

/-- At least the magnitude of a slot. -/
@[inline] def Facts.reach (facts : Facts) (s : Nat) : Nat :=
  (facts.at s).loss + (facts.at (flip s)).loss

def gains (facts : @& Facts) (edges : @& List Edge) : Nat :=
  total edges fun e => e.weight * (facts.at e.slot).gain

def losses (facts : @& Facts) (edges : @& List Edge) : Nat :=
  total edges fun e => e.weight * (facts.at e.slot).loss

def slacks (facts : @& Facts) (edges : @& List Edge) : Nat :=
  total edges fun e => e.slack * facts.reach e.slot

def nonzeros (facts : @& Facts) (edges : @& List Edge) : Nat :=
  total edges fun e => if facts.reach e.slot = 0 then 0 else 1

/-- Bounds on a row's products. -/
structure Totals where
  /-- Of the positive products. -/
  above : Nat
  /-- Of minus the negative ones. -/
  below : Nat
  /-- What all three may be off by, since the weights were made integers. -/
  slack : Nat
  /-- How many products may be other than 0. -/
  count : Nat

def Row.totals (row : Row) (facts : Facts) : Totals where
  above := losses facts row.negated
  below := losses facts row.edges
  slack := (slacks facts row.edges + 15) / 16
  count := nonzeros facts row.edges

/-- Of every exact partial sum. -/
def Totals.peak (t : Totals) : Nat := max t.above t.below + t.slack

/-- The most that rounding moves a sum by, if an underflow is off by at most `underflow`.
Each product errs by 2⁻²⁴ of itself, and each addition by 2⁻²⁴ of `peak` plus the errors so far. -/
def Totals.envelope (t : Totals) (underflow : Nat) : Nat :=
  let additions := t.count - 1
  let products := t.above + t.below + 2 * t.slack
  (products + additions * t.peak + 2 ^ 24 * ((2 * additions + 1) * underflow))
    / (2 ^ 24 - additions) + 1

def Row.underflow (row : Row) (p : Precision) : Nat := row.divisor * p.unit / 2 ^ 150 + 1

/-- Without the edges on nodes that are 0 throughout, as inactive ReLUs are. -/
def pruned (facts : @& Facts) (edges : @& List Edge) : List Edge :=
  edges.filter (facts.reach ·.slot != 0)

/-- For the sum, and for minus the sum. To `prune` repays many passes, but loses a slope on an
inactive ReLU, which the search uses below a split on a neuron. -/
def Row.estimates (row : Row) (p : Precision) (facts : Facts) (prune := false) :
    Estimate × Estimate :=
  let t := row.totals facts
  let error : Nat := t.slack + if row.rounds then t.envelope (row.underflow p) else 0
  let side (edges : List Edge) (loss : Nat) : Estimate :=
    { lower := ((gains facts edges : Int) - (loss + error : Nat)) / row.divisor
      line.divisor := row.divisor
      line.edges := plusConstant p (-error) (if prune then pruned facts edges else edges) }
  (side row.edges t.below, side row.negated t.above)

def Row.staysFinite (row : Row) (p : Precision) (facts : Facts) : Bool :=
  let t := row.totals facts
  ((t.peak + t.envelope (row.underflow p) : Nat) : Rat) ≤ (row.divisor * p.unit : Nat) * largest

end TorchLean
