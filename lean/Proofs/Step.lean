import Checker.Step
import Proofs.Row

/-! # Each node's estimates hold in every execution -/

namespace TorchLean

variable {p : Precision} {x z : Nat → Rat} {facts : Facts} {i : Nat}

/-- Estimates for the two slots of node `i`. -/
def BothHold (p : Precision) (z : Nat → Rat) (i : Nat) (e : Estimate × Estimate) : Prop :=
  e.1.Holds p z i (p.unit * z i) ∧ e.2.Holds p z i (-(p.unit * z i))

theorem Estimate.flat_sound {lower : Int} {v : Rat} (h : lower ≤ v) :
    (flat p lower).Holds p z i v :=
  ⟨h, (AtMost.nil.plusConstant _).mono (Nat.le_refl i) <| by
    have := scale_le p.weight h
    simp only [flat]; push_cast; grind⟩

theorem Estimate.Holds.atLeast {e : Estimate} {lower : Int} {v} (h : e.Holds p z i v)
    (hl : lower ≤ v) : (e.atLeast lower).Holds p z i v :=
  ⟨by simp only [Estimate.atLeast, Int.max_def]; split; exact hl; exact h.1, h.2⟩

theorem scale_max (n : Nat) (a b : Rat) : n * max a b = max (n * a) (n * b) := by
  have := @scale_le a b n
  have := @scale_le b a n
  grind

theorem reluEstimates_sound {a} (h : facts.Hold p z i) (earlier : a < i)
    (value : z i = max (z a) 0) : BothHold p z i (reluEstimates p facts a) := by
  have plus := h.parts (.slot earlier false)
  have minus := (h.parts (.slot earlier true)).2.1
  have result : p.unit * z i = max (p.unit * z a) 0 := by rw [value, scale_max, Rat.mul_zero]
  have line (b w) := (AtMost.nil (p := p) (z := z)).cons (Known.slot earlier b).2 w
  simp only [BothHold, reluEstimates, Estimate.Holds, result]
  generalize facts.at (slot a) = f, (facts.at (slot a true)).loss = above at *
  generalize chord p f.loss above = slope
  have fits := Nat.min_le_right slope.1 slope.2
  generalize min slope.1 slope.2 = rise at *
  simp only [value_plus, value_minus] at plus minus
  have := Rat.natCast_nonneg (a := above)
  refine ⟨⟨?_, (line false 1).mono (Nat.le_refl i) ?_⟩, ?_,
    ((line true rise).plusConstant _).mono (Nat.le_refl i) ?_⟩
  · rcases plus.2.2 with zero | zero <;> rw [zero] at plus <;>
      simp only [Rat.intCast_natCast, zero] <;> grind
  · rw [value_plus]; grind
  · push_cast; grind
  · have left := nat_le (Nat.le_max_left (rise * f.loss) ((slope.2 - rise) * above))
    have right := nat_le (Nat.le_max_right (rise * f.loss) ((slope.2 - rise) * above))
    generalize max (rise * f.loss) _ = intercept at *
    have := scale_le rise plus.2.1
    have high := scale_le (slope.2 - rise) minus
    rw [Rat.natCast_mul] at left right
    rw [natCast_sub fits] at right high
    rw [value_minus, Rat.max_def]; push_cast
    split <;> grind

theorem Products.unique {terms ps} (h : Products z terms ps) (fixed : ∀ t ∈ terms, t.drift = 0) :
    ps = terms.map fun t => t.weight * z t.source := by
  obtain ⟨w, near, rfl⟩ := h
  exact List.map_congr_left fun t ht => by
    rw [show w t = t.weight by grind [abs_le.1 (near t ht)]]

theorem Products.stored {terms : List Term} (fixed : ∀ t ∈ terms, t.drift = 0) :
    Products z terms (terms.map fun t => t.weight * z t.source) :=
  ⟨(·.weight), fun t ht => by grind [abs_le], rfl⟩

/-- `own` must be right for a node that has no operands. -/
def Node.Given (p : Precision) (v : Rat) (own : Int × Int) : Node → Prop
  | one | input _ => own.1 ≤ p.unit * v ∧ own.2 ≤ -(p.unit * v)
  | _ => True

theorem Step.estimates_sound {network arithmetic excess own prune} {node : Node}
    (run : Executes network arithmetic x z) (here : network[i]? = some node)
    (wellFormed : node.admissible network i excess) (h : facts.Hold p z i)
    (given : node.Given p (z i) own) :
    BothHold p z i ((Step.of p arithmetic excess node).estimates p facts own prune) := by
  have takes := run i node here
  cases node with
  | one | input => exact ⟨Estimate.flat_sound given.1, Estimate.flat_sound given.2⟩
  | sum terms =>
    have ⟨ps, products, value⟩ := takes
    exact Row.estimates_sound _ h wellFormed products (by simpa using value)
  | exact terms =>
    have ⟨ps, products, value⟩ := takes
    exact Row.estimates_sound _ h wellFormed products (.inl value)
  | relu a => exact reluEstimates_sound h (of_decide_eq_true wellFormed) takes
  | max a b =>
    simp only [Node.admissible, Bool.and_eq_true, decide_eq_true_eq] at wellFormed
    have ⟨⟨hb, row⟩, shape⟩ := wellFormed
    have ha : a < i := by simp [admissible, maxTerms] at row; omega
    have takes : z i = Max.max (z a) (z b) := takes
    have sum : z i = z a + z excess := by
      split at shape
      · rename_i gap found
        have relu : z excess = Max.max (z gap) 0 := run _ _ found
        have ⟨ps, products, value⟩ := run _ _ (of_decide_eq_true shape)
        simp [products.unique (by simp)] at value; grind
      · contradiction
    have ⟨plus, minus⟩ := Row.estimates_sound (v := z i) (prune := false) false h row
      (.stored (by simp [maxTerms])) (.inl (by simp [maxTerms]; grind))
    have scaled := takes ▸ scale_max p.unit (z a) (z b)
    have lower (j) (hj : j < i) := And.intro (h.lower (.slot hj false)) (h.lower (.slot hj true))
    simp only [value_plus, value_minus] at lower
    have := lower a ha; have := lower b hb
    refine ⟨plus.atLeast ?_, minus.atLeast ?_⟩ <;> clear lower wellFormed shape row
    · simp only [Int.max_def]; split <;> grind
    · dsimp only
      generalize (facts.at (slot a true)).lower = u, (facts.at (slot b true)).lower = v at *
      have := int_le (Int.min_le_left u v)
      have := int_le (Int.min_le_right u v)
      grind

theorem Step.staysFinite_linear {row : Row} (rounds : row.rounds = true) :
    (linear row).staysFinite p facts = row.staysFinite p facts := by
  rw [Step.staysFinite, rounds, Bool.not_true, Bool.false_or]

theorem Facts.Hold.recordNode {n m e} (h : facts.Hold p z n) (holds : BothHold p z i e)
    (reach : ∀ j < m, j < n ∨ j = i ∧ slot i true < facts.size) :
    (facts.recordNode p i e).Hold p z m := by
  intro j hj b
  simp only [Facts.recordNode, Facts.at_record, Facts.size_record]
  split
  · obtain ⟨rfl, rfl⟩ : j = i ∧ b = true := by grind [slot_cases]
    exact ⟨_, rfl, by simpa using holds.2⟩
  split
  · obtain ⟨rfl, rfl⟩ : j = i ∧ b = false := by grind [slot_cases]
    exact ⟨_, rfl, by simpa using holds.1⟩
  · exact h j (by grind [slot_cases]) b

end TorchLean
