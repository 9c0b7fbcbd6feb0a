import Checker.Interval

/-! # Linear lower bounds under construction

The weights are added up in plain floats. What that loses is bounded once, at the end, by the number
of steps times the mass of all that was added.
-/

namespace TorchLean

/-- Some quantity is at least Σ weights[j] · z j, less `debt`. -/
structure Combination where
  weights : FloatArray
  (loss mass : Float)
  steps : Nat

def zeros (n : Nat) : FloatArray := ⟨.replicate n zero⟩

@[inline] def addAt (weights : FloatArray) (j : Nat) (x : Float) : FloatArray :=
  weights.set! j (weights.get! j + x)

def Part.scatter (p : @& Part) (c : Float) (sums : FloatArray) :
    (k : Nat) → k ≤ p.offsets.size → FloatArray
  | 0, _ => sums
  | k + 1, _ => p.scatter c (addAt sums (p.origin + p.offsets[k]) (c * p.weights.get! k)) k (by omega)

/-- `scatter`, for offsets that are 0, 1, 2 and so on. It runs on machine words. -/
def addRun (weights : @& FloatArray) (c : Float) (origin : USize) (sums : FloatArray) (k : USize)
    (inWeights : k.toNat ≤ weights.size) (inSums : origin.toNat + k.toNat ≤ sums.size)
    (small : origin.toNat + k.toNat < 2 ^ 32) : FloatArray :=
  if done : k = 0 then sums else
    have before : (k - 1).toNat + 1 = k.toNat := by
      have : k.toNat ≠ 0 := fun h => done (USize.toNat_inj.1 h)
      rw [USize.toNat_sub_of_le _ _ (USize.le_iff_toNat_le.2 (by simp; omega))]; simp; omega
    have place : (origin + (k - 1)).toNat = origin.toNat + (k - 1).toNat := by
      rw [USize.toNat_add]; exact Nat.mod_eq_of_lt (Nat.lt_of_lt_of_le (by omega) USize.le_size)
    let j := origin + (k - 1)
    have inside : j.toNat < sums.size := by show (origin + (k - 1)).toNat < _; omega
    addRun weights c origin (sums.uset j (sums.uget j inside + c * weights.uget (k - 1) (by omega)) inside)
      (k - 1) (by omega) (Nat.le_trans (by omega) (Nat.le_of_eq (Array.size_set ..).symm : sums.size ≤ _)) (by omega)
termination_by k.toNat

/-- Rising offsets that end at `size - 1` leave no gap. -/
@[inline] def Part.add (p : Part) (c : Float) (sums : FloatArray) : FloatArray :=
  let n := p.offsets.size
  if fits : 8 < n ∧ p.offsets[n - 1]! + 1 = n ∧ n ≤ p.weights.size ∧ p.origin + n ≤ sums.size ∧ p.origin + n < 2147483648 then
    have origin : p.origin.toUSize.toNat = p.origin := USize.toNat_ofNat_of_lt_32 (by omega)
    have count : n.toUSize.toNat = n := USize.toNat_ofNat_of_lt_32 (by omega)
    addRun p.weights c p.origin.toUSize sums n.toUSize (by omega) (by omega) (by omega)
  else p.scatter c sums _ (Nat.le_refl _)

/-! A branch inside the making of a structure would put it on the heap, so these are not inlined. -/

@[noinline] def addProduct (weights : FloatArray) (j : @& Nat) (c w : Float) : FloatArray :=
  if isZero w then weights else addAt weights j (c * w)

@[noinline] def unlessZero (w : Float) : Nat := if isZero w then 0 else 1

def scatterAll (c : Float) (sums : FloatArray) : @& List Part → FloatArray
  | [] => sums
  | p :: rest => scatterAll c (p.add c sums) rest

def countParts (count : Nat) : @& List Part → Nat
  | [] => count
  | _ :: rest => countParts (count + 1) rest

def addScaled (weights : @& FloatArray) (c : Float) (sums : FloatArray) : Nat → FloatArray
  | 0 => sums
  | k + 1 => addScaled weights c (addAt sums k (c * weights.get! k)) k

/-- The mass of one term, for a coefficient of 1. -/
@[inline] def termScale (w : Float) (x : Interval) : Float := (w.abs +↑ faint) *↑ x.size

/-- At most `c` times a number of `x`. -/
@[inline] def leastProduct (c : Float) (x : Interval) : Float :=
  -(-c *↑ if zero ≤ c then x.low else x.high)

@[specialize] def sumDown (term : Nat → Float) (total : Float) : Nat → Float
  | 0 => total
  | j + 1 => sumDown term (total +↓ term j) j

namespace Combination

@[inline] def empty (blank : FloatArray) : Combination := ⟨blank, zero, zero, 0⟩

@[inline] def pay (s : Combination) (x : Float) : Combination := { s with loss := s.loss +↑ x }

/-- Before `c` times terms of this scale are added. -/
@[inline] def reserve (s : Combination) (c scale : Float) : Combination :=
  { s with mass := s.mass +↑ up c.abs *↑ scale }

@[inline] def update (s : Combination) (f : FloatArray → FloatArray) : Combination :=
  { s with weights := f s.weights, steps := s.steps + 1 }

@[inline] def bump (s : Combination) (c : Float) (j : Nat) (w : Float) : Combination :=
  { s with weights := addProduct s.weights j c w, steps := s.steps + unlessZero w }

@[inline] def addParts (s : Combination) (c : Float) (parts : List Part) : Combination :=
  { s with weights := scatterAll c s.weights parts, steps := countParts s.steps parts }

/-- Add `c * w` times node `j`, which lies in `x` and must be among the first `n`. -/
@[inline] def addNode (s : Combination) (n : Nat) (c : Float) (j : Nat) (w : Float) (x : Interval) : Combination :=
  if j < n then (s.reserve c (termScale w x)).bump c j w else s.pay unknown

@[inline] def debt (s : Combination) : Float := s.loss +↑ countUp s.steps *↑ (s.mass *↑ epsilon)

/-- The bound, from one for each of the first `n` terms. -/
@[inline] def total (s : Combination) (n : Nat) (term : Nat → Float → Float) : Float :=
  if n ≤ s.weights.size then sumDown (fun j => term j (s.weights.get! j)) (-s.debt) n else unknown

@[inline] def least (s : Combination) (n : Nat) (x : Nat → Interval) : Float :=
  s.total n fun j c => leastProduct c (x j)

end Combination

end TorchLean
