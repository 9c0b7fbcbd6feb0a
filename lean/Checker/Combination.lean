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
  | k + 1, _ => p.scatter c (addAt sums (p.origin + p.offsets[k]) (c * p.weights.get! k)) k
    (by omega)

theorem toNat_pred {k : USize} (positive : k ≠ 0) : (k - 1).toNat + 1 = k.toNat := by
  have : k.toNat ≠ 0 := fun h => positive (USize.toNat_inj.1 h)
  rw [USize.toNat_sub_of_le _ _ (USize.le_iff_toNat_le.2 (by simp; omega))]; simp; omega

/-- `scatter` on machine words. Term `k` goes to `place k`. -/
@[specialize] def scatterWords (weights : @& FloatArray) (c : Float) (size : USize)
    (place : (k : USize) → k.toNat < size.toNat → USize) (sums : FloatArray) (k : USize)
    (fits : k.toNat ≤ size.toNat ∧ size.toNat ≤ weights.size) : FloatArray :=
  if done : k = 0 then sums else
    have := toNat_pred done
    let j := place (k - 1) (by omega)
    if below : j < sums.usize then
      have inside : j.toNat < sums.size :=
        Nat.lt_of_lt_of_le (USize.lt_iff_toNat_lt.1 below) (Nat.mod_le ..)
      let sum := sums.uget j inside + c * weights.uget (k - 1) (by omega)
      scatterWords weights c size place (sums.uset j sum inside) (k - 1) (by omega)
    else sums
termination_by k.toNat

/-- `scatter`, but faster if the offsets rise. If they end at `n - 1`, they leave no gap. -/
@[inline] def Part.add (p : Part) (c : Float) (sums : FloatArray) : FloatArray :=
  let n := p.offsets.size
  if fits : 0 < n ∧ n ≤ p.weights.size ∧ n ≤ sums.size ∧ sums.size < 2147483648 then
    have count : n.toUSize.toNat = n := USize.toNat_ofNat_of_lt_32 (by omega)
    let (origin, last) := (p.origin.toUSize, p.offsets[n - 1])
    if p.origin + last < sums.size then
      if last + 1 = n then
        scatterWords p.weights c n.toUSize (fun k _ => origin + k) sums n.toUSize (by omega)
      else
        scatterWords p.weights c n.toUSize (fun k _ =>
          origin + (p.offsets.uget k (by omega)).toUSize)
          sums n.toUSize (by omega)
    else p.scatter c sums _ (Nat.le_refl _)
  else p.scatter c sums _ (Nat.le_refl _)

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
  s.update (addAt · j (c * w))

@[inline] def addParts (s : Combination) (c : Float) (parts : List Part) : Combination :=
  { s with weights := scatterAll c s.weights parts, steps := countParts s.steps parts }

/-- Add `c * w` times node `j`, which lies in `x` and must be among the first `n`. -/
@[inline] def addNode (s : Combination) (n : Nat) (c : Float) (j : Nat) (w : Float) (x : Interval) :
    Combination :=
  if j < n then (s.reserve c (termScale w x)).bump c j w else s.pay unknown

@[inline] def debt (s : Combination) : Float := s.loss +↑ countUp s.steps *↑ (s.mass *↑ epsilon)

/-- The bound, from one for each of the first `n` terms. -/
@[inline] def total (s : Combination) (n : Nat) (term : Nat → Float → Float) : Float :=
  if n ≤ s.weights.size then sumDown (fun j => term j (s.weights.get! j)) (-s.debt) n else unknown

@[inline] def least (s : Combination) (n : Nat) (x : Nat → Interval) : Float :=
  s.total n fun j c => leastProduct c (x j)

end Combination

end TorchLean
