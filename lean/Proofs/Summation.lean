import Proofs.Rounding

/-! # The error of a sum, in any order

Everything is multiplied by a scale `σ`, as the checker's totals are.
-/

namespace TorchLean

variable {σ : Nat} {ps : List Rat}

/-- The total of the positive products, that of minus the negative ones, and their number. -/
abbrev positive (σ : Nat) := sumOf fun p : Rat => max (σ * p) 0
abbrev negative (σ : Nat) := sumOf fun p : Rat => max (-(σ * p)) 0
abbrev nonzero := sumOf fun p : Rat => if p = 0 then 0 else 1

theorem sum_eq_sumOf (ps : List Rat) : ps.sum = sumOf id ps := by
  induction ps <;> simp [sumOf, *]

theorem sum_split (σ : Nat) (ps : List Rat) :
    σ * ps.sum = positive σ ps - negative σ ps ∧ 0 ≤ positive σ ps ∧ 0 ≤ negative σ ps := by
  induction ps <;> grind [sumOf]

/-- One rounding of a value of magnitude at most `bound`. -/
theorem scaled_round_error {η bound v : Rat} (hη : σ * tiniest / 2 ≤ η)
    (h : -bound ≤ σ * v ∧ σ * v ≤ bound) :
    -(bound / 2 ^ 24 + η) ≤ σ * round v - σ * v ∧ σ * round v - σ * v ≤ bound / 2 ^ 24 + η := by
  have ⟨below, above⟩ := abs_le.1 (round_error v)
  have := scale_le σ below
  have := scale_le σ above
  have : σ * v.abs ≤ bound := by unfold Rat.abs; split <;> grind
  grind

/-- Each non-zero product is charged its own rounding and one addition's, which is `δ`. -/
def cost (σ : Nat) (η δ : Rat) (ps : List Rat) : Rat :=
  (positive σ ps + negative σ ps) / 2 ^ 24 + nonzero ps * (η + δ)

/-- Adding 0 costs nothing, since the other operand is a float or has not been charged yet. -/
theorem Sum.invariant {η δ P E v : Rat} (hη : σ * tiniest / 2 ≤ η) (hδ : (P + E) / 2 ^ 24 + η ≤ δ)
    (nonneg : 0 ≤ η ∧ 0 ≤ δ) (h : Sum ps v)
    (fits : positive σ ps ≤ P ∧ negative σ ps ≤ P ∧ cost σ η δ ps - δ ≤ E) :
    (v = 0 ∧ ps.sum = 0 ∧ cost σ η δ ps = 0) ∨
    (σ * v - σ * ps.sum ≤ cost σ η δ ps - δ ∧ σ * ps.sum - σ * v ≤ cost σ η δ ps - δ ∧
      (round v = v ∨
        v = ps.sum ∧ (positive σ ps + negative σ ps) / 2 ^ 24 + η ≤ cost σ η δ ps - δ)) := by
  have cost_nonneg (l) : 0 ≤ cost σ η δ l := by
    have := Rat.mul_nonneg (sumOf_nonneg (f := fun p : Rat => if p = 0 then 0 else 1) (by grind) l)
      (Rat.add_nonneg nonneg.1 nonneg.2)
    grind [cost, sum_split σ l]
  induction h with
  | empty => grind [cost, sumOf]
  | fused p =>
    clear fits cost_nonneg
    simp only [cost, sumOf, List.sum_cons, List.sum_nil, Rat.add_zero]
    split
    · left; subst p; grind
    · right; generalize σ * p = scaled; grind
  | rounded p =>
    have := scaled_round_error (v := p) (bound := max (σ * p) 0 + max (-(σ * p)) 0) hη (by grind)
    clear fits cost_nonneg
    simp only [cost, sumOf, List.sum_cons, List.sum_nil, Rat.add_zero, round_round,
      true_or, and_true]
    split
    · left; subst p; grind [round_zero]
    · right; grind
  | @reorder ps qs v _ same ih =>
    simp only [cost, sum_eq_sumOf, ← sumOf_perm _ same] at ih fits ⊢
    exact ih fits
  | @add ps qs a b _ _ left right =>
    have costs : cost σ η δ (ps ++ qs) = cost σ η δ ps + cost σ η δ qs := by
      simp only [cost, sumOf_append]; grind
    have sums : (ps ++ qs).sum = ps.sum + qs.sum := by simp [sum_eq_sumOf]
    simp only [costs, sums, sumOf_append, round_round, true_or, and_true] at fits ⊢
    have := cost_nonneg ps; have := cost_nonneg qs
    have := sum_split σ ps; have := sum_split σ qs
    clear cost_nonneg
    replace left := left (by clear left right; grind)
    replace right := right (by clear left right; grind)
    rcases left with ⟨rfl, _⟩ | left <;> rcases right with ⟨rfl, _⟩ | right
    · left; grind [round_zero]
    · have := scaled_round_error (v := b) (bound := positive σ qs + negative σ qs) hη
      right; rw [Rat.zero_add]; grind
    · have := scaled_round_error (v := a) (bound := positive σ ps + negative σ ps) hη
      right; rw [Rat.add_zero]; grind
    · have := scaled_round_error (v := a + b) (bound := P + E) hη (by grind)
      right; grind

/-- With `k + 1` non-zero products at most, `E` bounds the error if it covers its own share. -/
theorem Sum.error {η k above below P E v : Rat} (h : Sum ps v) (hη : σ * tiniest / 2 ≤ η)
    (totals : positive σ ps ≤ above ∧ negative σ ps ≤ below ∧ nonzero ps ≤ k + 1)
    (peak : above ≤ P ∧ below ≤ P) (nonneg : 0 ≤ η ∧ 0 ≤ E)
    (covers : above + below + k * P + 2 ^ 24 * ((2 * k + 1) * η) ≤ (2 ^ 24 - k) * E) :
    -E ≤ σ * v - σ * ps.sum ∧ σ * v - σ * ps.sum ≤ E := by
  have := sum_split σ ps
  have : cost σ η ((P + E) / 2 ^ 24 + η) ps - ((P + E) / 2 ^ 24 + η) ≤ E := by
    have := Rat.mul_le_mul_of_nonneg_right totals.2.2 (c := η + ((P + E) / 2 ^ 24 + η)) (by grind)
    unfold cost; grind
  have := h.invariant (P := P) (E := E) hη Rat.le_refl (by grind) ⟨by grind, by grind, this⟩
  grind

end TorchLean
