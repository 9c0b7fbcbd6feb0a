/-! # Arithmetic that Lean's core does not state -/

namespace TorchLean

theorem abs_le {a b : Rat} : a.abs ≤ b ↔ -b ≤ a ∧ a ≤ b := by
  unfold Rat.abs; grind

theorem abs_bounds (a : Rat) : -a.abs ≤ a ∧ a ≤ a.abs := abs_le.1 Rat.le_refl

theorem scale_le {a b : Rat} (n : Nat) (h : a ≤ b) : n * a ≤ n * b :=
  Rat.mul_le_mul_of_nonneg_left h Rat.natCast_nonneg

theorem abs_mul (a b : Rat) : (a * b).abs = a.abs * b.abs := by
  have := Rat.mul_nonneg (Rat.abs_nonneg (x := a)) (Rat.abs_nonneg (x := b))
  have : a * b = a.abs * b.abs ∨ a * b = -(a.abs * b.abs) := by unfold Rat.abs; grind
  generalize a * b = c, a.abs * b.abs = d at *
  unfold Rat.abs; grind

theorem abs_mul_le {a b c d : Rat} (ha : a.abs ≤ c) (hb : b.abs ≤ d) : (a * b).abs ≤ c * d := by
  rw [abs_mul]
  exact Rat.le_trans (Rat.mul_le_mul_of_nonneg_right ha Rat.abs_nonneg)
    (Rat.mul_le_mul_of_nonneg_left hb (Rat.le_trans Rat.abs_nonneg ha))

theorem nat_le {a b : Nat} (h : a ≤ b) : (a : Rat) ≤ b := Rat.natCast_le_natCast.2 h

theorem int_le {a b : Int} (h : a ≤ b) : (a : Rat) ≤ b := Rat.intCast_le_intCast.2 h

theorem natCast_sub {a b : Nat} (h : b ≤ a) : ((a - b : Nat) : Rat) = a - b := by
  have := Rat.natCast_add (a - b) b
  rw [Nat.sub_add_cancel h] at this; grind

attribute [norm_cast] Rat.intCast_natCast

/-- Floor division keeps a lower bound. -/
theorem div_le {k : Int} {d : Nat} {v : Rat} (hd : 0 < d) (h : k ≤ d * v) : (k / d : Int) ≤ v := by
  refine Rat.le_of_mul_le_mul_left (c := d) (Rat.le_trans ?_ h) (Rat.natCast_pos.2 hd)
  exact_mod_cast Int.mul_ediv_self_le (x := k) (k := d) (by omega)

theorem floor_toNat {q : Rat} (h : 0 ≤ q) : q.floor.toNat ≤ q ∧ q < q.floor.toNat + 1 := by
  have same : (q.floor.toNat : Rat) = q.floor := by
    exact_mod_cast Int.toNat_of_nonneg (Rat.le_floor_iff.2 h)
  have := q.floor_le
  have := q.lt_floor_add_one
  push_cast at this; grind

/-- Σ f over a list. -/
def sumOf {α} (f : α → Rat) : List α → Rat
  | [] => 0
  | a :: l => f a + sumOf f l

variable {α : Type} {f : α → Rat} {k l : List α}

@[simp] theorem sumOf_append : sumOf f (k ++ l) = sumOf f k + sumOf f l := by
  induction k <;> grind [sumOf]

theorem sumOf_perm (f : α → Rat) (h : k.Perm l) : sumOf f k = sumOf f l := by
  induction h <;> grind [sumOf]

theorem sumOf_sublist (nonneg : ∀ a, 0 ≤ f a) (h : k.Sublist l) : sumOf f k ≤ sumOf f l := by
  induction h <;> grind [sumOf]

theorem sumOf_nonneg (nonneg : ∀ a, 0 ≤ f a) (l : List α) : 0 ≤ sumOf f l :=
  sumOf_sublist nonneg l.nil_sublist

end TorchLean
