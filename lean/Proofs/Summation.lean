import Proofs.Field

/-! # The error of a sum, in any order -/

namespace TorchLean

variable {K : Type} [OrderedField K] {z : Nat → K} {terms : List Term}

def Term.exact (z : Nat → K) (t : Term) : K := ofFloat t.weight * z t.source

abbrev exactSum (z : Nat → K) := sumOf (Term.exact z)
abbrev mass (z : Nat → K) := sumOf fun t : Term => abs (t.exact z)
abbrev drifts (z : Nat → K) := sumOf fun t : Term => abs (ofFloat t.drift) * abs (t.exact z)
abbrev positives (z : Nat → K) := sumOf fun t : Term => larger (t.exact z) 0
abbrev negatives (z : Nat → K) := sumOf fun t : Term => larger (-t.exact z) 0

open Classical in
noncomputable def live (z : Nat → K) : List Term → Nat := List.countP fun t => z t.source ≠ 0

theorem larger_zero (a : K) : 0 ≤ larger a 0 ∧ a ≤ larger a 0 := by unfold larger; grind

theorem mass_nonneg (z : Nat → K) (terms) : 0 ≤ mass z terms := sumOf_nonneg fun _ _ => abs_nonneg _

theorem drifts_nonneg (z : Nat → K) (terms) : 0 ≤ drifts z terms :=
  sumOf_nonneg fun _ _ => mul_nonneg (abs_nonneg _) (abs_nonneg _)

/-- The quantities that an error bound is made of. -/
structure Charges (K : Type) [OrderedField K] (f : Format) where
  (u η peak soFar : K)
  covers : ofFloat f.relative ≤ u ∧ ofFloat f.absolute ≤ η
  nonneg : 0 ≤ u ∧ 0 ≤ η ∧ 0 ≤ peak ∧ 0 ≤ soFar

namespace Charges

variable {f : Format} (c : Charges K f)

/-- What one rounding adds for the errors so far, and for underflow. -/
def carried : K := c.u * c.soFar + c.η
def addition : K := c.u * c.peak + c.carried

/-- All but the additions, with `k` terms that are not 0. -/
def forming (z : Nat → K) (n k : Nat) (terms : List Term) : K :=
  drifts z terms + k * c.η + n * (c.u * mass z terms + k * c.carried)

theorem carried_nonneg : 0 ≤ c.carried := by
  have := c.nonneg; have := mul_nonneg this.1 this.2.2.2; unfold carried; grind

theorem addition_nonneg : 0 ≤ c.addition := by
  have := c.nonneg; have := mul_nonneg this.1 this.2.2.1; have := c.carried_nonneg
  unfold addition; grind

theorem forming_mono {m n j k : Nat} {s t : List Term} (fewer : m ≤ n) (count : j ≤ k)
    (part : s.Sublist t) : 0 ≤ c.forming z m j s ∧ c.forming z m j s ≤ c.forming z n k t := by
  have := drifts_nonneg z s
  have : drifts z s ≤ drifts z t :=
    sumOf_sublist (fun _ => mul_nonneg (abs_nonneg _) (abs_nonneg _)) part
  have := mul_nonneg (natCast_nonneg j) c.nonneg.2.1
  have := le_scale (natCast_le count) c.nonneg.2.1
  have inner : 0 ≤ c.u * mass z s + j * c.carried := by
    have := mul_nonneg c.nonneg.1 (mass_nonneg z s)
    have := mul_nonneg (natCast_nonneg j) c.carried_nonneg
    grind
  have := mul_nonneg (natCast_nonneg m) inner
  have := mul_le_mul (d := c.u * mass z t + k * c.carried) (natCast_le fewer) (by
    have : c.u * mass z s ≤ c.u * mass z t :=
      scale_le c.nonneg.1 (sumOf_sublist (fun _ => abs_nonneg _) part)
    have := le_scale (natCast_le count) c.carried_nonneg
    grind) (natCast_nonneg m) inner
  unfold forming; clear inner
  generalize (m : K) * _ = p, (n : K) * _ = q, (j : K) * c.η = r, (k : K) * c.η = w at *
  grind

/-- `soFar` and `peak` are large enough for these terms. -/
def Suffice (z : Nat → K) (n k : Nat) (terms : List Term) : Prop :=
  live z terms ≤ k ∧ positives z terms ≤ c.peak ∧ negatives z terms ≤ c.peak ∧
    c.forming z n k terms + (k - 1 : Nat) * c.addition ≤ c.soFar

variable {c} {n k : Nat}

theorem Suffice.part {m : Nat} {s : List Term} (h : c.Suffice z n k terms) (fewer : m ≤ n)
    (part : s.Sublist terms) : c.Suffice z m (live z s) s := by
  have count : live z s ≤ k := Nat.le_trans part.countP_le h.1
  refine ⟨Nat.le_refl _, le_trans (sumOf_sublist (fun _ => (larger_zero _).1) part) h.2.1,
    le_trans (sumOf_sublist (fun _ => (larger_zero _).1) part) h.2.2.1, le_trans ?_ h.2.2.2⟩
  exact Lean.Grind.OrderedAdd.add_le_add (c.forming_mono fewer count part).2
    (le_scale (natCast_le (by omega)) c.addition_nonneg)

theorem Suffice.exact (h : c.Suffice z n k terms) : abs (exactSum z terms) ≤ c.peak := by
  have : exactSum z terms ≤ positives z terms := sumOf_le fun _ _ => (larger_zero _).2
  have : -exactSum z terms ≤ negatives z terms :=
    sumOf_neg (Term.exact z) terms ▸ sumOf_le fun _ _ => (larger_zero _).2
  have := h.2.1; have := h.2.2.1
  rw [abs_le]; grind

/-- The additions of `k` terms. The last one rounds the total, and no partial sum. -/
def adding (c : Charges K f) (k : Nat) (total : K) : K :=
  if k < 2 then 0 else (k - 2 : Nat) * c.addition + (c.u * abs total + c.carried)

theorem adding_le {total : K} (h : abs total ≤ c.peak) :
    c.adding k total ≤ (k - 1 : Nat) * c.addition := by
  unfold adding; split
  · exact mul_nonneg (natCast_nonneg _) c.addition_nonneg
  · rw [show k - 1 = k - 2 + 1 by omega, natCast_succ]
    have := scale_le c.nonneg.1 h
    have : c.addition = c.u * c.peak + c.carried := rfl
    generalize ((k - 2 : Nat) : K) = j; grind

theorem adding_mono {j : Nat} (total : K) (h : j ≤ k) : c.adding j total ≤ c.adding k total := by
  have := mul_nonneg (natCast_nonneg (k - 2)) c.addition_nonneg
  have := le_scale (natCast_le (show j - 2 ≤ k - 2 by omega)) c.addition_nonneg
  have := mul_nonneg c.nonneg.1 (abs_nonneg total)
  have := c.carried_nonneg
  unfold adding
  generalize ((k - 2 : Nat) : K) * _ = p, ((j - 2 : Nat) : K) * _ = q at *
  grind

/-- One rounding of a value that is within `soFar` of one of magnitude at most `size`. -/
theorem rounding {exact a v size : K} (rounds : f.Rounds a v) (near : abs (a - exact) ≤ c.soFar)
    (small : abs exact ≤ size) : abs (v - exact) ≤ abs (a - exact) + (c.u * size + c.carried) := by
  have := abs_bounds (a - exact); have := abs_bounds (v - a); have := abs_bounds exact
  have := le_scale c.covers.1 (abs_nonneg a)
  have := scale_le c.nonneg.1 (show abs a ≤ size + c.soFar by rw [abs_le]; grind)
  have := c.covers.2
  rw [abs_le]; unfold Format.Rounds carried at *; grind

end Charges

variable {f : Format} {c : Charges K f} {n k : Nat} {v : K}

theorem live_append (s t : List Term) : live z (s ++ t) = live z s + live z t := List.countP_append

theorem Sum.dead (h : Sum f z n terms v) (none : live z terms = 0) : v = 0 := by
  induction h with
  | empty => rfl
  | term t v zero => exact zero (by simpa [live] using none)
  | add _ _ _ exact left right =>
    rw [live_append] at none
    have := left (by omega); have := right (by omega); clear left right; grind
  | rescale _ _ zero ih => exact zero (ih none)
  | reorder _ same ih => exact ih ((same.countP_eq _).trans none)

theorem exactSum_dead (none : live z terms = 0) : exactSum z terms = 0 :=
  (sumOf_congr fun t member => by
    have : z t.source = 0 := by simpa using List.countP_eq_zero.1 none t member
    rw [Term.exact, this]; grind).trans (sumOf_zero terms)

theorem Sum.invariant (h : Sum f z n terms v) (enough : c.Suffice z n (live z terms) terms) :
    abs (v - exactSum z terms) ≤
      c.forming z n (live z terms) terms + c.adding (live z terms) (exactSum z terms) := by
  have ofDead {n terms v} (h : Sum f z n terms v) (none : live z terms = 0) :
      abs (v - exactSum z terms) ≤
        c.forming z n (live z terms) terms + c.adding (live z terms) (exactSum z terms) := by
    have := (c.forming_mono (z := z) (Nat.le_refl n) (Nat.le_refl 0) (.refl terms)).1
    rw [h.dead none, exactSum_dead none, none, Charges.adding, if_pos (by decide), abs_le]; grind
  induction h with
  | empty => exact ofDead .empty rfl
  | @term n t v zero near =>
    by_cases none : live z [t] = 0
    · exact ofDead (.term t v zero near) none
    have one : live z [t] = 0 + 1 := by
      have : live z [t] ≤ 1 := List.countP_le_length; omega
    have := (c.forming_mono (z := z) (Nat.zero_le n) (Nat.le_refl (0 + 1)) (.refl [t])).2
    rw [one, Charges.adding, if_pos (by decide)]
    generalize c.forming z n _ _ = total at *
    have := le_scale (abs_bounds (ofFloat t.drift : K)).2 (abs_nonneg (t.exact z))
    have := c.covers.2
    clear ofDead enough none one zero
    simp only [Charges.forming, sumOf, natCast_succ, natCast_zero, Term.exact,
      Lean.Grind.Semiring.add_zero] at *
    grind
  | @reorder n s t v _ same ih =>
    simp only [Charges.Suffice, Charges.forming, live, ← sumOf_perm _ same, ← same.countP_eq]
      at enough ih ⊢
    exact ih enough
  | @rescale n s a v sum rounds zero ih =>
    by_cases none : live z s = 0
    · exact ofDead (.rescale sum rounds zero) none
    have before := enough.part (Nat.le_succ n) (.refl s)
    have ih := ih before
    have := c.adding_le (k := live z s) before.exact
    have := before.2.2.2
    have := c.rounding rounds (by clear ofDead; grind) (abs_sumOf (Term.exact z) s)
    have := le_scale (natCast_le (K := K) (show 0 + 1 ≤ live z s by omega)) c.carried_nonneg
    clear ofDead enough before none zero
    simp only [Charges.forming, natCast_succ, natCast_zero] at *
    generalize (live z s : K) = k, (n : K) = m, ((live z s - 1 : Nat) : K) = j at *
    grind
  | @add n s t a b v first second rounds exact left right =>
    have ofLeft := enough.part (Nat.le_refl n) (List.sublist_append_left s t)
    have ofRight := enough.part (Nat.le_refl n) (List.sublist_append_right s t)
    have left := left ofLeft
    have right := right ofRight
    have split : c.forming z n (live z (s ++ t)) (s ++ t) =
        c.forming z n (live z s) s + c.forming z n (live z t) t := by
      simp only [Charges.forming, live_append, sumOf_append, Lean.Grind.Semiring.natCast_add]
      generalize (live z s : K) = i, (live z t : K) = j, (n : K) = m
      clear left right ofDead; grind
    have covered := enough.2.2.2
    have sums : exactSum z (s ++ t) = exactSum z s + exactSum z t := sumOf_append
    rw [split, live_append] at covered ⊢; rw [sums]
    have := (c.forming_mono (z := z) (Nat.le_refl n) (Nat.le_refl (live z s)) (.refl s)).1
    have := (c.forming_mono (z := z) (Nat.le_refl n) (Nat.le_refl (live z t)) (.refl t)).1
    clear ofDead split sums enough
    by_cases noLeft : live z s = 0
    · rw [exact (.inl (first.dead noLeft)), first.dead noLeft, exactSum_dead noLeft,
        show live z s + live z t = live z t by omega, Lean.Grind.AddCommMonoid.zero_add,
        Lean.Grind.AddCommMonoid.zero_add]
      clear covered left exact; grind
    by_cases noRight : live z t = 0
    · rw [exact (.inr (second.dead noRight)), second.dead noRight, exactSum_dead noRight,
        show live z s + live z t = live z s by omega, Lean.Grind.Semiring.add_zero,
        Lean.Grind.Semiring.add_zero]
      clear covered right exact; grind
    have := c.adding_le (k := live z s) ofLeft.exact
    have := c.adding_le (k := live z t) ofRight.exact
    have := c.addition_nonneg
    rw [Charges.adding, if_neg (by omega),
      show live z s + live z t - 2 = live z s - 1 + (live z t - 1) by omega]
    rw [show live z s + live z t - 1 = live z s - 1 + (live z t - 1) + 1 by omega, natCast_succ]
      at covered
    rw [Lean.Grind.Semiring.natCast_add] at covered ⊢
    clear exact noLeft noRight ofLeft ofRight
    generalize ((live z s - 1 : Nat) : K) = i, ((live z t - 1 : Nat) : K) = j at *
    have : abs (a + b - (exactSum z s + exactSum z t)) ≤ abs (a - exactSum z s) +
        abs (b - exactSum z t) := by
      have := abs_bounds (a - exactSum z s); have := abs_bounds (b - exactSum z t)
      rw [abs_le]; grind
    have := c.rounding (exact := exactSum z s + exactSum z t) rounds (by grind) (le_refl _)
    grind

theorem Sum.error (h : Sum f z n terms v) (enough : c.Suffice z n k terms) :
    abs (v - exactSum z terms) ≤ c.forming z n k terms + c.adding k (exactSum z terms) :=
  le_trans (h.invariant (enough.part (Nat.le_refl n) (.refl _))) <| Lean.Grind.OrderedAdd.add_le_add
    (c.forming_mono (Nat.le_refl n) enough.1 (.refl _)).2 (c.adding_mono _ enough.1)

theorem Sum.size (h : Sum f z n terms v) (enough : c.Suffice z n k terms) :
    abs v ≤ c.peak + c.soFar := by
  have error := abs_le.1 (h.error enough)
  have := c.adding_le (k := k) enough.exact
  have := abs_le.1 enough.exact
  have := enough.2.2.2
  generalize ((k - 1 : Nat) : K) = j at *
  rw [abs_le]; grind

end TorchLean
