/-! # What an accepted certificate means

This file is all that a reader needs in order to judge the theorem `check_sound`.
Numbers are rationals, which hold every finite float.
-/

namespace TorchLean

/-! ## Binary32 rounding -/

/-- The least positive binary32 number. -/
@[irreducible] def tiniest : Rat := 1 / 2 ^ 149

/-- The greatest finite one. -/
@[irreducible] def largest : Rat := (2 ^ 24 - 1) * 2 ^ 104

/-- How many bits of a multiple of `tiniest` do not fit into 24. Subtraction stops at 0. -/
def droppedBits (v : Rat) : Nat := (v.abs / tiniest).floor.toNat.log2 - 23

/-- The distance between the binary32 numbers around `v`. -/
def ulp (v : Rat) : Rat := 2 ^ droppedBits v * tiniest

/-- The nearest integer; of two, the even one. -/
def nearest (q : Rat) : Int :=
  let n := (q + 1 / 2).floor
  if n = q + 1 / 2 ∧ n % 2 = 1 then n - 1 else n

/-- Rounding to nearest, ties to even, with subnormals. The exponent has no upper limit, so this
is IEEE 754's result wherever it is at most `largest` in magnitude: see `NoOverflow`. -/
def round (v : Rat) : Rat := nearest (v / ulp v) * ulp v

/-- `Sum products v`: some way of adding up these products in binary32 gives `v`.
The order and the grouping are free, and each product is rounded or fused into an addition. -/
inductive Sum : List Rat → Rat → Prop
  | empty : Sum [] 0
  | fused (p) : Sum [p] p
  | rounded (p) : Sum [p] (round p)
  | add {ps qs a b} : Sum ps a → Sum qs b → Sum (ps ++ qs) (round (a + b))
  | reorder {ps qs v} : Sum ps v → ps.Perm qs → Sum qs v

/-! ## Networks and their executions -/

/-- A weight times the value of node `source`. A program may use any weight within `drift` of it,
as when it rounds 1/3. A stored weight has no drift. -/
structure Term where
  weight : Rat
  drift : Rat
  source : Nat
  deriving DecidableEq

/-- One scalar of a network. Its operands are other nodes, by number. -/
inductive Node
  /-- The number 1. A bias is a term on it. -/
  | one
  | input (k : Nat)
  /-- An output of a dense layer, a convolution, a residual sum or an average. -/
  | sum (terms : List Term)
  /-- A sum that involves no rounding, such as a copy or a negation. -/
  | exact (terms : List Term)
  | relu (a : Nat)
  | max (a b : Nat)
  deriving DecidableEq

inductive Arithmetic | real | float32
  deriving DecidableEq

/-- `ps` are the exact products of these terms, where node `i` has the value `z i`. -/
def Products (z : Nat → Rat) (terms : List Term) (ps : List Rat) : Prop :=
  ∃ w : Term → Rat, (∀ t ∈ terms, (w t - t.weight).abs ≤ t.drift) ∧
    ps = terms.map fun t => w t * z t.source

/-- On the input `x`, the node can have the value `v`. A float32 program may be exact anywhere, so
the exact execution is among its executions. -/
def Node.Takes (arithmetic : Arithmetic) (x z : Nat → Rat) (v : Rat) : Node → Prop
  | one => v = 1
  | input k => v = x k
  | sum terms => ∃ ps, Products z terms ps ∧ (v = ps.sum ∨ arithmetic = .float32 ∧ Sum ps v)
  | exact terms => ∃ ps, Products z terms ps ∧ v = ps.sum
  | relu a => v = Max.max (z a) 0
  | max a b => v = Max.max (z a) (z b)

/-- `z` is an execution of the network on the input `x`. -/
def Executes (network : Array Node) (arithmetic : Arithmetic) (x z : Nat → Rat) : Prop :=
  ∀ i (node : Node), network[i]? = some node → node.Takes arithmetic x z (z i)

/-- Every product and every partial sum, in any order, is a finite binary32 number. -/
def NoOverflow (network : Array Node) (z : Nat → Rat) : Prop :=
  ∀ terms ps part v, Node.sum terms ∈ network → Products z terms ps →
    List.Sublist part ps → Sum part v → v.abs ≤ largest

/-! ## Properties -/

/-- The exact sum of the terms is at most 0, or below 0 if `strict`. -/
structure Constraint where
  terms : List Term
  strict : Bool

def Constraint.Met (c : Constraint) (z : Nat → Rat) : Prop :=
  ∃ ps, Products z c.terms ps ∧ if c.strict then ps.sum < 0 else ps.sum ≤ 0

/-- A box of inputs. An execution is unsafe if it meets every constraint of some clause. -/
structure Region where
  lower : Nat → Rat
  upper : Nat → Rat
  clauses : List (List Constraint)

def Region.Contains (r : Region) (x : Nat → Rat) : Prop := ∀ k, r.lower k ≤ x k ∧ x k ≤ r.upper k

def Region.Reached (r : Region) (z : Nat → Rat) : Prop := ∃ cs ∈ r.clauses, ∀ c ∈ cs, c.Met z

structure Claim where
  network : Array Node
  arithmetic : Arithmetic
  regions : List Region

/-- No execution from a region's box reaches its unsafe set, and none in float32 overflows. -/
def Claim.Holds (c : Claim) : Prop :=
  ∀ r ∈ c.regions, ∀ x z, r.Contains x → Executes c.network c.arithmetic x z →
    ¬ r.Reached z ∧ (c.arithmetic = .float32 → NoOverflow c.network z)

end TorchLean
