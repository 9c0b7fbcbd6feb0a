import Checker.Row
import Proofs.Facts
import Proofs.Summation

/-! # A row's estimates hold for the exact sum and for every binary32 sum -/

namespace TorchLean

variable {p : Precision} {z : Nat → Rat} {facts : Facts} {n : Nat} {terms : List Term}

@[simp] theorem total_nil {f} : total [] f = 0 := rfl

@[simp] theorem total_cons {f e edges} : total (e :: edges) f = f e + total edges f := by
  have (l : List Edge) : ∀ a, l.foldl (· + f ·) a = a + l.foldl (· + f ·) 0 := by
    induction l with
    | nil => simp
    | cons e l ih => intro a; simp only [List.foldl]; rw [ih, ih (0 + f e)]; omega
  simp only [total, List.foldl]; rw [this]; omega

theorem Facts.Hold.reach {s} (h : facts.Hold p z n) (hs : Known n s) :
    (p.value z s).abs ≤ facts.reach s := by
  have := h.parts hs
  have := h.parts hs.flip
  have : 0 ≤ ((facts.at s).loss : Rat) ∧ 0 ≤ ((facts.at (flip s)).loss : Rat) :=
    ⟨Rat.natCast_nonneg, Rat.natCast_nonneg⟩
  rw [abs_le, Facts.reach, value_flip] at *; push_cast; grind

theorem eval_lower {edges : List Edge} (h : facts.Hold p z n)
    (known : ∀ e ∈ edges, Known n e.slot) :
    gains facts edges - losses facts edges ≤ p.eval z edges := by
  induction edges with
  | nil => simp [gains, losses, sumOf]; grind
  | cons e rest ih =>
    have := scale_le e.weight (h.parts (known e (by simp))).1
    have := ih (by grind)
    simp only [gains, losses, total_cons, sumOf] at *; push_cast; grind

theorem eval_pruned {edges : List Edge} (h : facts.Hold p z n)
    (known : ∀ e ∈ edges, Known n e.slot) :
    p.eval z (pruned facts edges) = p.eval z edges := by
  induction edges with
  | nil => rfl
  | cons e rest ih =>
    have reach := abs_le.1 (h.reach (known e (by simp)))
    have ih := ih (by grind)
    by_cases zero : facts.reach e.slot = 0
    · have : p.value z e.slot = 0 := by rw [zero] at reach; clear ih known; grind
      simpa [pruned, zero, sumOf, this, Rat.zero_add] using ih
    · simpa [pruned, zero, sumOf] using congrArg (e.weight * p.value z e.slot + ·) ih

/-- The fixed-point scaling of one product. -/
theorem Edge.of_error {t : Term} {w : Rat} (d : Nat) (h : facts.Hold p z n) (source : t.source < n)
    (near : (w - t.weight).abs ≤ t.drift) :
    let e := Edge.of d t
    (16 * ((d * p.unit : Nat) * (w * z t.source) - e.weight * p.value z e.slot)).abs ≤
      e.slack * facts.reach e.slot := by
  intro e
  have slack : 16 * ((t.weight.abs * d - e.weight).abs + t.drift * d) ≤ e.slack :=
    Rat.le_trans Rat.le_ceil (int_le (Int.self_le_toNat _))
  have reach : (p.value z e.slot).abs ≤ facts.reach e.slot := h.reach (.slot source _)
  have := scale_le d (abs_le.1 near).1
  have := scale_le d (abs_le.1 near).2
  have := abs_bounds (t.weight.abs * d - e.weight)
  have at_slot : e.slot = TorchLean.slot t.source (t.weight < 0) := rfl
  clear_value e
  by_cases negative : t.weight < 0
  · have product := abs_mul_le (a := 16 * (-w * d - e.weight)) (c := e.slack)
      (abs_le.2 (by rw [Rat.abs_of_nonpos (Rat.le_of_lt negative)] at slack this; grind)) reach
    simp only [at_slot, negative, decide_true, value_minus, abs_le] at product ⊢
    push_cast; grind
  · have product := abs_mul_le (a := 16 * (w * d - e.weight)) (c := e.slack)
      (abs_le.2 (by rw [Rat.abs_of_nonneg (Rat.not_lt.1 negative)] at slack this; grind)) reach
    simp only [at_slot, negative, decide_false, value_plus, abs_le] at product ⊢
    push_cast; grind

/-- The totals bound the products, whose sum is near that of the edges. -/
theorem totals_sound {ps} (d : Nat) (h : facts.Hold p z n) (sources : ∀ t ∈ terms, t.source < n)
    (products : Products z terms ps) :
    let edges := terms.map (Edge.of d)
    let slack : Rat := slacks facts edges / 16
    (d * p.unit : Nat) * ps.sum - p.eval z edges ≤ slack ∧
    p.eval z edges - (d * p.unit : Nat) * ps.sum ≤ slack ∧
    positive (d * p.unit) ps ≤ losses facts (edges.map Edge.negated) + slack ∧
    negative (d * p.unit) ps ≤ losses facts edges + slack ∧ nonzero ps ≤ nonzeros facts edges := by
  obtain ⟨w, near, rfl⟩ := products
  induction terms with
  | nil => simp [slacks, losses, nonzeros, sumOf]; grind
  | cons t rest ih =>
    have ih := ih (by grind) (by grind)
    have source := sources t (by simp)
    have error := abs_le.1 (Edge.of_error d h source (near t (by simp)))
    have known : Known n (Edge.of d t).slot := .slot source _
    have counted : facts.reach (Edge.of d t).slot = 0 → w t * z t.source = 0 := fun zero => by
      have := abs_le.1 (h.reach known)
      rw [zero] at this
      have : p.unit * z t.source = 0 := by
        by_cases sign : t.weight < 0 <;> simp [Edge.of, sign] at this <;> grind
      have := Rat.natCast_pos.2 p.unit_pos
      grind [Rat.mul_eq_zero]
    simp only [slacks, losses, nonzeros, List.map, total_cons, sumOf, List.sum_cons,
      Rat.natCast_add] at ih ⊢
    generalize Edge.of d t = e, d * p.unit = σ, w t * z t.source = product at *
    have below := scale_le e.weight (h.parts known).2.1
    have above := scale_le e.weight (h.parts known.flip).2.1
    have := Rat.natCast_nonneg (a := e.weight * (facts.at e.slot).loss)
    have := Rat.natCast_nonneg (a := e.weight * (facts.at (flip e.slot)).loss)
    rw [value_flip] at above
    simp only [show e.negated.weight = e.weight from rfl,
      show e.negated.slot = flip e.slot from rfl, Rat.natCast_mul] at *
    clear near sources
    refine ⟨by grind, by grind, by grind, by grind, ?_⟩
    have := ih.2.2.2.2
    split <;> split <;> grind

theorem nonzeros_le (edges : List Edge) : nonzeros facts edges ≤ edges.length := by
  induction edges <;> simp [nonzeros] at * <;> grind

theorem Row.underflow_sound (row : Row) :
    (row.divisor * p.unit : Nat) * tiniest / 2 ≤ row.underflow p := by
  have : row.divisor * p.unit ≤ 2 * (2 ^ 149 * row.underflow p) := by unfold underflow; omega
  have := Rat.mul_le_mul_of_nonneg_right (nat_le this) (Rat.le_of_lt tiniest_pos)
  have one := tiniest_eq
  generalize (2 ^ 149 : Nat) = big, row.divisor * p.unit = σ at *
  have : ((2 * (big * row.underflow p) : Nat) : Rat) * tiniest = 2 * row.underflow p := by
    push_cast; grind
  grind

/-- The envelope covers every sum of products within the totals, and that sum stays small. -/
theorem Totals.envelope_sound {t : Totals} {σ η : Nat} {ps v} (h : Sum ps v)
    (hη : σ * tiniest / 2 ≤ η) (few : t.count < 2 ^ 24)
    (totals : positive σ ps ≤ t.above + t.slack ∧ negative σ ps ≤ t.below + t.slack ∧
      nonzero ps ≤ t.count) :
    (σ * v - σ * ps.sum).abs ≤ t.envelope η ∧ (σ * v).abs ≤ t.peak + t.envelope η := by
  have covers : t.above + t.below + 2 * t.slack + (t.count - 1) * t.peak +
      2 ^ 24 * ((2 * (t.count - 1) + 1) * η) ≤ (2 ^ 24 - (t.count - 1)) * t.envelope η :=
    Nat.le_of_lt (Nat.lt_mul_div_succ _ (by omega))
  have covers := nat_le covers
  have count := nat_le (show t.count ≤ t.count - 1 + 1 by omega)
  have above := nat_le (show t.above + t.slack ≤ t.peak by unfold peak; omega)
  have below := nat_le (show t.below + t.slack ≤ t.peak by unfold peak; omega)
  rw [Rat.natCast_mul (2 ^ 24 - _), natCast_sub (a := 2 ^ 24) (by omega)] at covers
  generalize t.count - 1 = k at *
  push_cast at covers count above below
  have := h.error (k := k) (E := t.envelope η) hη ⟨totals.1, totals.2.1, by grind⟩ ⟨above, below⟩
    ⟨Rat.natCast_nonneg, Rat.natCast_nonneg⟩ (by grind)
  have := sum_split σ ps
  simp only [abs_le]; grind

section
variable {ps : List Rat} {v : Rat} (rounds : Bool) (h : facts.Hold p z n)
  (wellFormed : admissible n terms) (products : Products z terms ps)
include h wellFormed products

theorem Row.totals_sound :
    let row := Row.of p terms rounds
    let t := row.totals facts
    let σ := row.divisor * p.unit
    (σ * ps.sum - p.eval z row.edges).abs ≤ t.slack ∧ t.count < 2 ^ 24 ∧
      positive σ ps ≤ t.above + t.slack ∧ negative σ ps ≤ t.below + t.slack ∧
      nonzero ps ≤ t.count := by
  intro row t σ
  simp only [admissible, Bool.and_eq_true, List.all_eq_true, decide_eq_true_eq] at wellFormed
  have sound : σ * ps.sum - p.eval z row.edges ≤ slacks facts row.edges / 16 ∧
      p.eval z row.edges - σ * ps.sum ≤ slacks facts row.edges / 16 ∧
      positive σ ps ≤ t.above + slacks facts row.edges / 16 ∧
      negative σ ps ≤ t.below + slacks facts row.edges / 16 ∧ nonzero ps ≤ t.count :=
    TorchLean.totals_sound row.divisor h wellFormed.1 products
  have slack := nat_le (show slacks facts row.edges ≤ 16 * t.slack by simp only [t, totals]; omega)
  have few : t.count < 2 ^ 24 :=
    Nat.lt_of_le_of_lt (nonzeros_le _) (by simpa [row, Row.of] using wellFormed.2)
  clear_value σ t row
  push_cast at slack; rw [abs_le]; grind

theorem Row.estimates_sound {prune} (value : v = ps.sum ∨ rounds ∧ Sum ps v) :
    ((Row.of p terms rounds).estimates p facts prune).1.Holds p z n (p.unit * v) ∧
    ((Row.of p terms rounds).estimates p facts prune).2.Holds p z n (-(p.unit * v)) := by
  have ⟨near, few, totals⟩ := Row.totals_sound rounds h wellFormed products
  have positive : 0 < (Row.of p terms rounds).divisor := by simp only [Row.of]; omega
  have known : ∀ e ∈ (Row.of p terms rounds).edges, Known n e.slot := by
    intro e he
    obtain ⟨t, ht, rfl⟩ := List.mem_map.1 he
    exact .slot (by grind [admissible]) _
  have negated : (Row.of p terms rounds).negated = (Row.of p terms rounds).edges.map .negated := rfl
  have flag : (Row.of p terms rounds).rounds = rounds := rfl
  generalize Row.of p terms rounds = row at *
  simp only [estimates, flag]
  generalize total : (row.totals facts).slack + _ = error
  have close : (row.divisor * (p.unit * v) - p.eval z row.edges).abs ≤ error := by
    subst total
    rcases value with rfl | ⟨rfl, sum⟩
    · generalize (if rounds then _ else _ : Nat) = extra
      have := Rat.natCast_nonneg (a := extra)
      rw [abs_le] at *; push_cast at near ⊢; grind
    · have := (Totals.envelope_sound sum (row.underflow_sound (p := p)) few totals).1
      rw [abs_le] at *; push_cast at near this ⊢; grind
  have side {edges u} (known : ∀ e ∈ edges, Known n e.slot)
      (close : p.eval z edges - error ≤ row.divisor * u) :
      Estimate.Holds
        ⟨((gains facts edges : Int) - (losses facts edges + error : Nat)) / row.divisor,
        { divisor := row.divisor
          edges := plusConstant p (-error) (if prune then pruned facts edges else edges) }⟩
        p z n u := by
    have := eval_lower h known
    refine ⟨div_le positive (by push_cast; grind), ?_⟩
    have line : AtMost p z n (if prune then pruned facts edges else edges) (p.eval z edges) := by
      split
      · exact ⟨fun e he => (known e (List.mem_filter.1 he).1).2, eval_pruned h known ▸ Rat.le_refl⟩
      · exact ⟨fun e he => (known e he).2, Rat.le_refl⟩
    exact (line.plusConstant _).mono (Nat.le_refl n) (by clear line; push_cast; grind)
  rw [abs_le] at close
  refine ⟨side known (by grind), side (fun e he => ?_) (by rw [negated, eval_negated]; grind)⟩
  obtain ⟨e, member, rfl⟩ := List.mem_map.1 (negated ▸ he)
  exact (known e member).flip

/-- The overflow check. -/
theorem Row.staysFinite_sound {part} (finite : (Row.of p terms rounds).staysFinite p facts)
    (some : List.Sublist part ps) (sum : Sum part v) : v.abs ≤ largest := by
  have ⟨_, few, above, below, count⟩ := Row.totals_sound rounds h wellFormed products
  have := (Totals.envelope_sound sum (Row.underflow_sound (p := p) _) few
    ⟨Rat.le_trans (sumOf_sublist (by grind) some) above,
     Rat.le_trans (sumOf_sublist (by grind) some) below,
     Rat.le_trans (sumOf_sublist (by grind) some) count⟩).2
  rw [abs_mul, Rat.abs_of_nonneg Rat.natCast_nonneg, ← Rat.natCast_add] at this
  exact Rat.le_of_mul_le_mul_left (Rat.le_trans this (of_decide_eq_true finite))
    (Rat.natCast_pos.2 (Nat.mul_pos (by simp only [Row.of]; omega) p.unit_pos))

end

end TorchLean
