import Checker.Facts
import Proofs.Basic

/-! # What it means for facts to hold of a run -/

namespace TorchLean

/-- The value of each slot, where node `i` has the value `z i`. -/
def Precision.value (p : Precision) (z : Nat → Rat) (s : Nat) : Rat :=
  let plain : Rat :=
    if s / 2 = 0 then p.unit else if s / 2 = 1 then p.grain else p.unit * z (s / 2 - 2)
  if s % 2 = 0 then plain else -plain

variable {p : Precision} {z : Nat → Rat} {facts : Facts} {n s : Nat}

theorem value_flip : p.value z (flip s) = -p.value z s := by
  have : flip s / 2 = s / 2 ∧ (flip s % 2 = 0 ↔ ¬s % 2 = 0) := by unfold flip; split <;> omega
  simp only [Precision.value, this]; grind

@[simp] theorem flip_flip : flip (flip s) = s := by unfold flip; grind

theorem slot_cases (i : Nat) (b : Bool) : slot i b = if b then 2 * i + 5 else 2 * i + 4 := by
  cases b <;> simp [slot] <;> omega

@[simp] theorem value_plus {i} : p.value z (slot i) = p.unit * z i := by
  have : slot i / 2 = i + 2 ∧ slot i % 2 = 0 := by simp [slot_cases]; omega
  simp [Precision.value, this]

@[simp] theorem value_minus {i} : p.value z (slot i true) = -(p.unit * z i) := by
  have : slot i true = flip (slot i) := by simp [slot_cases, flip]
  rw [this, value_flip, value_plus]

/-- The sum of a form's terms. -/
abbrev Precision.eval (p : Precision) (z : Nat → Rat) : List Edge → Rat :=
  sumOf fun e => e.weight * p.value z e.slot

/-- The edges are on constants and the first `n` nodes, and add up to at most `v`. -/
def AtMost (p : Precision) (z : Nat → Rat) (n : Nat) (edges : List Edge) (v : Rat) : Prop :=
  (∀ e ∈ edges, e.slot < slot n) ∧ p.eval z edges ≤ v

theorem AtMost.nil : AtMost p z n [] 0 := by simp [AtMost, sumOf]

theorem AtMost.mono {edges v w m} (h : AtMost p z n edges v) (hn : n ≤ m) (hv : v ≤ w) :
    AtMost p z m edges w := by
  grind [AtMost, slot_cases]

theorem AtMost.cons {edges v} (h : AtMost p z n edges v) (hs : s < slot n) (w : Nat) :
    AtMost p z n (Edge.cons s w edges) (w * p.value z s + v) := by
  unfold Edge.cons; split <;> simp_all [AtMost, sumOf] <;> grind

theorem AtMost.plusConstant {edges v} (h : AtMost p z n edges v) (k : Int) :
    AtMost p z n (plusConstant p k edges) (k + v) := by
  refine ((h.cons (by grind [slot_cases]) _).cons (by grind [slot_cases]) _).mono (Nat.le_refl _) ?_
  have rest : 0 ≤ k % p.unit := Int.emod_nonneg k (by have := p.unit_pos; omega)
  have whole := Int.ediv_mul_add_emod k p.unit
  have fine := Nat.div_mul_le_self (k % p.unit).toNat p.grain
  generalize (k % p.unit).toNat / p.grain = f at *
  generalize k / p.unit = q at *
  have : q * p.unit + (f * p.grain : Nat) ≤ k := by omega
  have := int_le this
  rcases Int.natAbs_eq q with e | e <;> generalize q.natAbs = a at e <;> subst e <;>
    push_cast at this <;> split <;> simp [Precision.value]
  · omega
  · grind
  · grind
  · obtain rfl : a = 0 := by omega
    grind

theorem eval_negated (edges : List Edge) : p.eval z (edges.map Edge.negated) = -p.eval z edges := by
  induction edges <;> grind [sumOf, Edge.negated, value_flip]

/-- The estimate is right about a value `v`, and its line reads only the first `n` nodes. -/
def Estimate.Holds (e : Estimate) (p : Precision) (z : Nat → Rat) (n : Nat) (v : Rat) : Prop :=
  e.lower ≤ v ∧ AtMost p z n e.line.edges (e.line.divisor * v)

/-- The facts about the first `n` nodes hold. -/
def Facts.Hold (facts : Facts) (p : Precision) (z : Nat → Rat) (n : Nat) : Prop :=
  ∀ i < n, ∀ b, ∃ e : Estimate, facts.at (slot i b) = .of p e ∧ e.Holds p z i (p.value z (slot i b))

theorem Facts.Hold.mono {m} (h : facts.Hold p z n) (hm : m ≤ n) : facts.Hold p z m :=
  fun i hi => h i (by omega)

/-- `s` is a slot of one of the first `n` nodes. -/
def Known (n s : Nat) : Prop := slot 0 ≤ s ∧ s < slot n

theorem Known.slot {i} (h : i < n) (b : Bool) : Known n (slot i b) := by grind [Known, slot_cases]

theorem Known.flip (h : Known n s) : Known n (flip s) := by
  grind [Known, slot_cases, TorchLean.flip]

theorem Known.exists (h : Known n s) : ∃ i b, i < n ∧ s = TorchLean.slot i b :=
  ⟨s / 2 - 2, s % 2 = 1, by grind [Known, slot_cases]⟩

theorem Facts.Hold.lower (h : facts.Hold p z n) (hs : Known n s) :
    (facts.at s).lower ≤ p.value z s := by
  obtain ⟨i, b, hi, rfl⟩ := hs.exists
  have ⟨e, same, holds⟩ := h i hi b
  rw [same]; exact holds.1

theorem Facts.Hold.parts (h : facts.Hold p z n) (hs : Known n s) :
    (facts.at s).gain - (facts.at s).loss ≤ p.value z s ∧ -(facts.at s).loss ≤ p.value z s ∧
      ((facts.at s).gain = 0 ∨ (facts.at s).loss = 0) := by
  obtain ⟨i, b, hi, rfl⟩ := hs.exists
  have ⟨e, same, holds, _⟩ := h i hi b
  simp only [same, Fact.of]
  refine ⟨Rat.le_trans ?_ holds, Rat.le_trans ?_ holds, by omega⟩
  · simpa [Rat.intCast_natCast, -Int.ofNat_toNat] using
      int_le (a := e.lower.toNat - (-e.lower).toNat) (b := e.lower) (by omega)
  · simpa [Rat.intCast_natCast, -Int.ofNat_toNat] using
      int_le (a := -(-e.lower).toNat) (b := e.lower) (by omega)

theorem Facts.at_record {t e} :
    (facts.record p s e).at t = if s = t ∧ s < facts.size then .of p e else facts.at t := by
  grind [Facts.record, Facts.at]

@[simp] theorem Facts.size_record {e} : (facts.record p s e).size = facts.size := by
  simp [Facts.record]

theorem Facts.Hold.narrow {lower : Int} (h : facts.Hold p z n) (hl : lower ≤ p.value z s) :
    (facts.narrow p s lower).Hold p z n := by
  intro i hi b
  have ⟨e, same, holds⟩ := h i hi b
  simp only [Facts.narrow]
  split
  · rw [Facts.at_record]; split
    · obtain ⟨rfl, _⟩ := ‹_ ∧ _›
      exact ⟨_, rfl, hl, same ▸ holds.2⟩
    · exact ⟨e, same, holds⟩
  · exact ⟨e, same, holds⟩

theorem Facts.Hold.not_crossed (h : facts.Hold p z n) : facts.crossed n = false := by
  simp only [Facts.crossed, List.any_eq_false, List.mem_range, decide_eq_true_eq]
  intro i hi crossed
  have plus := h.lower (.slot hi false)
  have minus := h.lower (.slot hi true)
  have := Rat.intCast_pos.2 crossed
  simp at plus minus; push_cast at this; grind

end TorchLean
