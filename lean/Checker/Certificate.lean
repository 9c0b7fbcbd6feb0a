/-! # Certificates, as docs/certificates.md describes them. Nothing in them is trusted. -/

namespace TorchLean

/-- Numbers on some nodes or places, which are in rising order. -/
structure Sparse where
  nodes : Array Nat := #[]
  values : FloatArray := .empty

structure Hints where
  slopes : Sparse := {}
  multipliers : Sparse := {}

/-- A bound of a node to tighten. -/
structure Side where
  node : Nat
  upper : Bool
  hints : Hints := {}

/-- A bound to tighten for the runs that meet the one open clause, and no further than `point`. -/
structure Shave extends Side where
  point : Float
  weights : Sparse := {}

structure Refutation where
  clause : Nat
  /-- On the clause's constraints, by their places. -/
  weights : Sparse
  hints : Hints := {}
  /-- If it refutes nothing, it may still shrink the box. -/
  clips : Bool := false

/-- What to do in one case of a proof. -/
structure Visit where
  /-- Bound anew every argument whose width loosens a relaxation. -/
  backward : Bool := false
  /-- Only those that the constraints depend on. -/
  inCone : Bool := false
  forward : Bool := false
  /-- Keep the intervals and the envelopes that are known. -/
  inherited : Bool := false
  /-- Try strict constraints against the intervals, in exact arithmetic. -/
  exact : Bool := false
  sides : List Side := []
  /-- In the order of their clauses. -/
  refutations : Array Refutation := #[]
  shaves : List Shave := []

def Visit.idle (visit : Visit) : Bool :=
  visit.inherited && !visit.backward && visit.sides.isEmpty && visit.refutations.isEmpty &&
    visit.shaves.isEmpty

inductive Cut
  | value (node : Nat) (point : Float)
  /-- The first half gets the clauses whose number is below this. -/
  | clauses (count : Nat)

inductive Tree
  | leaf (visit : Visit)
  | split (visit : Visit) (cut : Cut) (size : Nat) (below above : Tree)

/-- The number of its cases. -/
def Tree.size : Tree → Nat
  | leaf _ => 1
  | split _ _ size _ _ => size

/-- Consecutive nodes that are bounded together. -/
structure Layer where
  first : Nat
  size : Nat
  /-- Nonlinear ops read it, and a backward pass may improve its bounds. -/
  worthTightening : Bool := false

structure Certificate where
  layers : List Layer
  /-- One for each region. -/
  trees : List Tree

end TorchLean
