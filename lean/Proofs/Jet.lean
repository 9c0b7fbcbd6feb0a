import Checker.Jet
import Proofs.Interval

/-! # A formula's jet holds its value -/

namespace TorchLean

variable {K : Type} [OrderedField K] {h p q v : K} {span : Interval} {a b : Jet}

def Jet.Has (a : Jet) (h v : K) : Prop :=
  ∃ value slope bend : K, a.value.Has value ∧ a.slope.Has slope ∧ a.bend.Has bend ∧
    v = value + h * (slope + h * bend)

theorem Interval.Has.ne_zero {a : Interval} (has : a.Has v) (sign : a.nonzero) : v ≠ 0 := by
  rcases Bool.or_eq_true_iff.1 sign with less | less
  · have := less_lt less .zero has.1; grind
  · have := less_lt less has.2 .zero; grind

namespace Jet.Has

theorem any : Jet.any.Has h v := ⟨v, 0, 0, .any, .any, .any, by grind⟩

theorem constant {c : Interval} (has : c.Has v) : (constant c).Has h v :=
  ⟨v, 0, 0, has, .zero, .zero, by grind⟩

theorem range (inside : span.Has h) : a.Has h v → (a.range span).Has v
  | ⟨_, _, _, value, slope, bend, same⟩ =>
    same ▸ value.add (inside.mul (slope.add (inside.mul bend)))

theorem mul (inside : span.Has h) : a.Has h p → b.Has h q → (mul span a b).Has h (p * q)
  | ⟨_, _, _, v₁, s₁, b₁, first⟩, ⟨_, _, _, v₂, s₂, b₂, second⟩ =>
    have secant := s₂.add (inside.mul b₂)
    ⟨_, _, _, v₁.mul v₂, (v₁.mul s₂).add (s₁.mul v₂),
      ((v₁.mul b₂).add (s₁.mul secant)).add (b₁.mul (v₂.add (inside.mul secant))),
      by rw [first, second]; grind⟩

theorem inv (inside : span.Has h) (has : a.Has h v) : (inv span a).Has h v⁻¹ := by
  have range := has.range inside
  obtain ⟨c, s, b, value, slope, bend, same⟩ := has
  simp only [Jet.inv, Bool.and_eq_true]; split
  · rename_i signs
    have ratio := slope.mul value.inv
    refine ⟨_, _, _, value.inv, (ratio.mul value.inv).neg,
      (value.inv.mul ((ratio.mul (slope.add (inside.mul bend))).add bend.neg)).mul range.inv, ?_⟩
    have := Lean.Grind.Field.mul_inv_cancel (value.ne_zero signs.1)
    have := Lean.Grind.Field.mul_inv_cancel (range.ne_zero signs.2)
    clear ratio
    generalize c⁻¹ = x, v⁻¹ = y at *
    grind
  · exact any

end Jet.Has

theorem Formula.jet_has (f : Formula Rat) {x : Jet} (inside : span.Has h) (has : x.Has h v) :
    (f.inFloats.jet span x).Has h (f.eval ofRat fun _ => v) := by
  induction f generalizing x v with
  | const c => exact .constant (.ofRat c)
  | var => exact has
  | add _ _ a b =>
    obtain ⟨_, _, _, v₁, s₁, b₁, first⟩ := a has
    obtain ⟨_, _, _, v₂, s₂, b₂, second⟩ := b has
    exact ⟨_, _, _, v₁.add v₂, s₁.add s₂, b₁.add b₂,
      by rw [eval, first, second]; clear a b first second; grind⟩
  | mul _ _ a b => exact .mul inside (a has) (b has)
  | neg _ a =>
    obtain ⟨_, _, _, value, slope, bend, same⟩ := a has
    exact ⟨_, _, _, value.neg, slope.neg, bend.neg, by rw [eval, same]; clear a same; grind⟩
  | inv _ a => exact .inv inside (a has)
  | of _ _ outer inner => exact outer (inner has)
  | max | ifPositive => exact .constant .any

end TorchLean
