/-! # Certificates, as docs/certificates.md describes them. Nothing in them is trusted. -/

namespace TorchLean

structure Hints where
  /-- ReLU nodes in falling order, with slopes in units of 2⁻²⁴. -/
  slopes : List (Nat × Nat) := []
  multipliers : List (Nat × Rat) := []

/-- A bound of a node to tighten. -/
structure Side where
  node : Nat
  upper : Bool
  hints : Hints := {}

structure Refutation where
  clause : Nat
  /-- Of the clause's constraints, in order. -/
  weights : List Rat
  hints : Hints := {}

/-- What to do in one case of a proof. -/
structure Visit where
  /-- Bound anew every argument of a ReLU that may have either sign. -/
  tighten : Bool := false
  sides : List Side := []
  refutations : List Refutation := []

inductive Tree
  | leaf (visit : Visit)
  | split (visit : Visit) (node : Nat) (point : Rat) (below above : Tree)

/-- Consecutive nodes that are bounded together. -/
structure Layer where
  first : Nat
  size : Nat
  /-- ReLUs read it, and a backward pass may improve its bounds. -/
  worthTightening : Bool

structure Certificate where
  layers : List Layer
  /-- For a node `max a b`, the node `relu (b - a)`. -/
  excess : Nat → Nat := id
  /-- One for each region. -/
  trees : List Tree

end TorchLean
