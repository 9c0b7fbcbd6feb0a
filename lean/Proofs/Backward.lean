import Checker.Backward
import Proofs.Facts

/-! # The backward pass gives a lower bound, whatever the hints -/

namespace TorchLean

variable {p : Precision} {z : Nat → Rat} {facts : Facts} {n : Nat}

/-- The value of a form's first slots. -/
def formValue (x : Nat → Rat) (form : Array Nat) : Nat → Rat
  | 0 => 0
  | s + 1 => formValue x form s + form[s]! * x s

theorem formValue_add {x} {form : Array Nat} {s c : Nat} (inside : s < form.size) (top : Nat) :
    formValue x (form.setIfInBounds s (form[s]! + c)) top =
      formValue x form top + if s < top then c * x s else 0 := by
  induction top with
  | zero => grind [formValue]
  | succ t ih =>
    have : (form.setIfInBounds s (form[s]! + c))[t]! =
        if s = t then form[s]! + c else form[t]! := by
      grind
    simp only [formValue, ih, this]
    split <;> split <;> (try push_cast) <;> grind

theorem formValue_zero {x} (size top : Nat) : formValue x (.replicate size 0) top = 0 := by
  induction top with
  | zero => rfl
  | succ t ih =>
    have : (Array.replicate size 0)[t]! = 0 := by by_cases t < size <;> simp [*]
    simp [formValue, ih, this, Rat.add_zero]

@[simp] theorem size_scatter {m edges form} : (scatter m edges form).size = form.size := by
  induction edges generalizing form <;> simp [scatter, *]

theorem formValue_scatter {m : Nat} {edges v} {form : Array Nat} (h : AtMost p z n edges v)
    (size : slot n ≤ form.size) :
    formValue (p.value z) (scatter m edges form) (slot n) ≤
      formValue (p.value z) form (slot n) + m * v := by
  induction edges generalizing form v with
  | nil =>
    have := scale_le m (a := 0) h.2
    rw [scatter]; grind
  | cons e rest ih =>
    have inside := h.1 e (by simp)
    refine Rat.le_trans (ih (v := v - e.weight * p.value z e.slot) (by grind [AtMost, sumOf])
      (by simpa)) ?_
    rw [formValue_add (by omega)]
    push_cast; grind

@[simp] theorem size_trade {f : Fact} {c m form} : (f.trade c m form).size = form.size := by
  simp only [Fact.trade]; split <;> simp

theorem formValue_trade {e : Estimate} {c m : Nat} {v} {form : Array Nat} (h : e.Holds p z n v)
    (size : slot n ≤ form.size) :
    formValue (p.value z) ((Fact.of p e).trade c m form) (slot n) ≤
      formValue (p.value z) form (slot n) + c * v := by
  generalize hf : Fact.of p e = f
  have ⟨line, floor⟩ : f.line = e.line ∧ f.floor = plusConstant p e.pivot [] := hf ▸ ⟨rfl, rfl⟩
  simp only [Fact.trade, line, floor]
  have fits : min m (c / e.line.divisor) * e.line.divisor ≤ c :=
    Nat.le_trans (Nat.mul_le_mul_right _ (Nat.min_le_right ..)) (Nat.div_mul_le_self ..)
  generalize min m (c / e.line.divisor) = m at *
  have pivot := int_le (show e.pivot ≤ e.lower by unfold Estimate.pivot; omega)
  have floor := formValue_scatter (m := c - m * e.line.divisor) (v := v)
    ((AtMost.nil.plusConstant e.pivot).mono (p := p) (z := z) (Nat.le_refl n) (by grind [h.1])) size
  rw [natCast_sub fits] at floor
  split
  · subst m; simpa [Rat.sub_eq_add_neg, Rat.add_zero] using floor
  · refine Rat.le_trans (formValue_scatter h.2 (by simpa)) ?_
    push_cast at floor; grind

theorem formValue_eliminate {slopes} {form : Array Nat} (h : facts.Hold p z n)
    (size : slot n ≤ form.size) :
    formValue (p.value z) (eliminate facts slopes n form) 4 ≤
      formValue (p.value z) form (slot n) := by
  induction n generalizing slopes form with
  | zero => exact Rat.le_refl
  | succ i ih =>
    have smaller : slot i ≤ form.size := by grind [slot_cases]
    have earlier := h.mono (Nat.le_succ i)
    have last : formValue (p.value z) form (slot (i + 1)) = formValue (p.value z) form (slot i) +
        form[slot i]! * p.value z (slot i) + form[slot i true]! * p.value z (slot i true) := by
      rw [show slot (i + 1) = slot i + 2 by grind [slot_cases]]; rfl
    simp only [eliminate, last, value_plus, value_minus]
    generalize form[slot i]! = plus, form[slot i true]! = minus
    split
    · exact Rat.le_trans (ih earlier smaller) (by subst plus; grind)
    · have ⟨e, same, holds⟩ := h i (by omega) (plus < minus)
      refine Rat.le_trans (ih earlier (by simpa)) ?_
      rw [same]
      refine Rat.le_trans (formValue_trade holds smaller) ?_
      by_cases less : plus < minus
      · rw [show plus - minus + (minus - plus) = minus - plus by omega, natCast_sub (by omega)]
        simp only [less, decide_true, value_minus]; grind
      · rw [show plus - minus + (minus - plus) = plus - minus by omega, natCast_sub (by omega)]
        simp only [less, decide_false, value_plus]; grind

theorem lowest_sound {objective v} (h : facts.Hold p z n) (bound : AtMost p z n objective v)
    (slopes multipliers : List Edge) : lowest p facts n objective slopes multipliers ≤ v := by
  simp only [lowest]
  generalize hm : multipliers.filter _ = used
  have known : ∀ e ∈ used, Known n e.slot := by grind [Known]
  have spent : ((used.map fun e => e.weight * (facts.at e.slot).lower).sum : Int) ≤
      p.eval z used := by
    clear hm
    induction used with
    | nil => exact Rat.le_refl
    | cons e rest ih =>
      have := scale_le e.weight (h.lower (known e (by simp)))
      have := ih (by grind)
      simp only [List.map, List.sum_cons, sumOf]; push_cast; grind
  have whole : AtMost p z n (objective ++ used.map Edge.negated) (v - p.eval z used) := by
    refine ⟨fun e he => ?_, by have := bound.2; simp only [sumOf_append, eval_negated]; grind⟩
    rcases List.mem_append.1 he with he | he
    · exact bound.1 e he
    · obtain ⟨e, member, rfl⟩ := List.mem_map.1 he
      exact (known e member).flip.2
  have start := formValue_scatter (m := 1) (form := .replicate (slot n) 0) whole (by simp)
  have finish := Rat.le_trans (formValue_eliminate (slopes := slopes) h (by simp)) start
  generalize eliminate .. = form at *
  rw [formValue_zero] at finish
  have constants : formValue (p.value z) form 4 = 0 + form[0]! * (p.unit : Rat) +
      form[1]! * -(p.unit : Rat) + form[2]! * (p.grain : Rat) + form[3]! * -(p.grain : Rat) := rfl
  generalize form[0]! = a, form[1]! = b, form[2]! = c, form[3]! = d at *
  clear known hm whole start
  push_cast; grind

end TorchLean
