import Spec

/-! # Arithmetic in an ordered field that Lean's core does not state -/

namespace TorchLean

open Lean.Grind

variable {K : Type} [OrderedField K] {a b c d : K}

theorem le_refl (a : K) : a ≤ a := by grind
theorem le_trans (h : a ≤ b) (k : b ≤ c) : a ≤ c := by grind
theorem mul_nonneg (h : 0 ≤ a) (k : 0 ≤ b) : 0 ≤ a * b := OrderedRing.mul_nonneg h k
theorem scale_le (k : 0 ≤ c) (h : a ≤ b) : c * a ≤ c * b :=
  OrderedRing.mul_le_mul_of_nonneg_left h k
theorem le_scale (h : a ≤ b) (k : 0 ≤ c) : a * c ≤ b * c :=
  OrderedRing.mul_le_mul_of_nonneg_right h k

theorem mul_le_mul (h : a ≤ c) (k : b ≤ d) (ha : 0 ≤ a) (hb : 0 ≤ b) : a * b ≤ c * d :=
  le_trans (le_scale h hb) (scale_le (le_trans ha h) k)

theorem square_nonneg (a : K) : 0 ≤ a * a := by
  have := OrderedRing.sq_nonneg (a := a); grind

theorem abs_cases (a : K) : 0 ≤ a ∧ abs a = a ∨ a ≤ 0 ∧ abs a = -a := by
  unfold abs larger; grind

theorem abs_le : abs a ≤ b ↔ -b ≤ a ∧ a ≤ b := by grind [abs_cases a]
theorem abs_bounds (a : K) : -abs a ≤ a ∧ a ≤ abs a := abs_le.1 (le_refl _)
theorem abs_nonneg (a : K) : 0 ≤ abs a := by grind [abs_bounds a]
theorem abs_of_nonneg (h : 0 ≤ a) : abs a = a := by grind [abs_cases a]
theorem abs_neg (a : K) : abs (-a) = abs a := by grind [abs_cases a, abs_cases (-a)]
theorem abs_zero : abs (0 : K) = 0 := abs_of_nonneg (le_refl _)
theorem abs_abs (a : K) : abs (abs a) = abs a := abs_of_nonneg (abs_nonneg a)

theorem abs_add (a b : K) : abs (a + b) ≤ abs a + abs b :=
  abs_le.2 (by grind [abs_bounds a, abs_bounds b])

theorem abs_mul (a b : K) : abs (a * b) = abs a * abs b := by
  have h := abs_of_nonneg (mul_nonneg (abs_nonneg a) (abs_nonneg b))
  have : a * b = abs a * abs b ∨ a * b = -(abs a * abs b) := by
    rcases abs_cases a with ⟨_, x⟩ | ⟨_, x⟩ <;> rcases abs_cases b with ⟨_, y⟩ | ⟨_, y⟩ <;>
      rw [x, y] <;> first | (left; grind) | (right; grind)
  rcases this with e | e <;> rw [e] <;> simp only [abs_neg, h]

theorem abs_mul_le (ha : abs a ≤ c) (hb : abs b ≤ d) : abs (a * b) ≤ c * d :=
  abs_mul a b ▸ mul_le_mul ha hb (abs_nonneg _) (abs_nonneg _)

/-- A linear function is least at an end. -/
theorem at_an_end {low x high : K} (c : K) (h : low ≤ x) (k : x ≤ high) :
    c * low ≤ c * x ∨ c * high ≤ c * x := by
  by_cases sign : 0 ≤ c
  · exact .inl (scale_le sign h)
  · exact .inr (OrderedRing.mul_le_mul_of_nonpos_left k (by grind))

theorem at_a_corner {x y : K} (ha : a ≤ x) (hb : x ≤ b) (hc : c ≤ y) (hd : y ≤ d) :
    a * c ≤ x * y ∨ a * d ≤ x * y ∨ b * c ≤ x * y ∨ b * d ≤ x * y := by
  rcases at_an_end y ha hb with h | h <;> simp only [CommSemiring.mul_comm y] at h
  · exact (at_an_end a hc hd).elim (.inl <| le_trans · h) (.inr <| .inl <| le_trans · h)
  · exact .inr <| .inr <| (at_an_end b hc hd).imp (le_trans · h) (le_trans · h)

theorem natCast_nonneg (n : Nat) : (0 : K) ≤ n := OrderedRing.natCast_nonneg
theorem natCast_le {m n : Nat} (h : m ≤ n) : (m : K) ≤ n :=
  OrderedRing.natCast_le_natCast_of_le _ _ h
theorem natCast_succ (n : Nat) : ((n + 1 : Nat) : K) = n + 1 := Semiring.natCast_succ n
theorem natCast_zero : ((0 : Nat) : K) = 0 := Semiring.natCast_zero

theorem natCast_le_numeral {m : Nat} (n : Nat) (h : m ≤ n) : (m : K) ≤ OfNat.ofNat n :=
  Semiring.ofNat_eq_natCast (α := K) n ▸ natCast_le h

/-! ## The rationals in the field -/

theorem ofRat_mul_den (q : Rat) : (ofRat q : K) * q.den = q.num ∧ (0 : K) < q.den := by
  have : (0 : K) < q.den := OrderedRing.pos_natCast_of_pos _ q.den_pos
  exact ⟨Field.div_mul_cancel (by grind), this⟩

theorem ofRat_mkRat (n : Int) {d : Nat} (h : d ≠ 0) : (ofRat (mkRat n d) : K) * d = n := by
  have ⟨own, pos⟩ := ofRat_mul_den (K := K) (mkRat n d)
  have := congrArg (Int.cast (R := K))
    ((Rat.mkRat_eq_iff (mkRat n d).den_nz h).1 (Rat.mkRat_self _))
  simp only [Ring.intCast_mul, Ring.intCast_natCast] at this
  generalize ((mkRat n d).den : K) = x, ((mkRat n d).num : K) = y, (d : K) = u, (n : K) = v at *
  have : x ≠ 0 := by grind
  grind

theorem ofRat_add (p q : Rat) : (ofRat (p + q) : K) = ofRat p + ofRat q := by
  have ⟨_, hp⟩ := ofRat_mul_den (K := K) p
  have ⟨_, hq⟩ := ofRat_mul_den (K := K) q
  have := ofRat_mkRat (K := K) (p.num * q.den + q.num * p.den) (Nat.mul_ne_zero p.den_nz q.den_nz)
  simp only [← Rat.add_def', Ring.intCast_add, Ring.intCast_mul, Ring.intCast_natCast,
    Semiring.natCast_mul] at this
  generalize (p.den : K) = x, (q.den : K) = y, (p.num : K) = u, (q.num : K) = v at *
  have : x ≠ 0 := by grind
  have : y ≠ 0 := by grind
  grind

theorem ofRat_mul (p q : Rat) : (ofRat (p * q) : K) = ofRat p * ofRat q := by
  have ⟨_, hp⟩ := ofRat_mul_den (K := K) p
  have ⟨_, hq⟩ := ofRat_mul_den (K := K) q
  have := ofRat_mkRat (K := K) (p.num * q.num) (Nat.mul_ne_zero p.den_nz q.den_nz)
  simp only [← Rat.mul_def', Ring.intCast_mul, Semiring.natCast_mul] at this
  generalize (p.den : K) = x, (q.den : K) = y, (p.num : K) = u, (q.num : K) = v at *
  have : x ≠ 0 := by grind
  have : y ≠ 0 := by grind
  grind

theorem ofRat_intCast (n : Int) : (ofRat n : K) = n := by
  have := (ofRat_mul_den (K := K) n).1
  rwa [Rat.den_intCast, Rat.num_intCast, Semiring.natCast_one, Semiring.mul_one] at this

theorem ofRat_natCast (n : Nat) : (ofRat n : K) = n :=
  (ofRat_intCast n).trans (Ring.intCast_natCast n)

theorem ofRat_numeral (n : Nat) : (ofRat (no_index (OfNat.ofNat n)) : K) = OfNat.ofNat n :=
  (ofRat_natCast n).trans (Semiring.ofNat_eq_natCast n).symm

theorem ofRat_neg (q : Rat) : (ofRat (-q) : K) = -ofRat q := by
  have := ofRat_add (K := K) (-q) q
  rw [Rat.neg_add_cancel, ofRat_numeral] at this; grind

theorem ofRat_sub (p q : Rat) : (ofRat (p - q) : K) = ofRat p - ofRat q := by
  rw [Rat.sub_eq_add_neg, ofRat_add, ofRat_neg]; grind

theorem ofRat_lt {p q : Rat} (h : p < q) : (ofRat p : K) < ofRat q := by
  have ⟨own, pos⟩ := ofRat_mul_den (K := K) (q - p)
  have : 0 < (q - p).num := by
    have := mt (Rat.num_nonneg (q := -(q - p))).1 (by grind)
    rw [Rat.neg_num] at this; omega
  have := OrderedRing.pos_intCast_of_pos (R := K) _ this
  rw [← own, OrderedRing.mul_pos_iff, ofRat_sub] at this
  generalize ((q - p).den : K) = x at *
  clear own; grind

theorem ofRat_le {p q : Rat} (h : p ≤ q) : (ofRat p : K) ≤ ofRat q := by
  by_cases same : p = q
  · exact same ▸ le_refl _
  · have := ofRat_lt (K := K) (Rat.lt_of_le_of_ne h same); grind

theorem ofRat_abs (q : Rat) : (ofRat q.abs : K) = abs (ofRat q) := by
  unfold Rat.abs; split
  · have := ofRat_le (K := K) ‹0 ≤ q›
    rw [abs_of_nonneg (by rwa [ofRat_numeral] at this)]
  · have := ofRat_le (K := K) (show 0 ≤ -q by grind)
    rw [← abs_neg, ← ofRat_neg, abs_of_nonneg (by rwa [ofRat_numeral] at this)]

/-! ## Sums -/

variable {α β : Type} {f g : α → K} {k l : List α}

theorem sumOf_append : sumOf f (k ++ l) = sumOf f k + sumOf f l := by
  induction k <;> simp only [List.nil_append, List.cons_append, sumOf] <;> grind

theorem sumOf_map (h : β → α) (l : List β) : sumOf f (l.map h) = sumOf (fun b => f (h b)) l := by
  induction l <;> simp only [List.map, sumOf, *]

theorem sumOf_perm (f : α → K) (h : k.Perm l) : sumOf f k = sumOf f l := by
  induction h <;> grind [sumOf]

theorem sumOf_le (h : ∀ a ∈ l, f a ≤ g a) : sumOf f l ≤ sumOf g l := by
  induction l with
  | nil => exact le_refl _
  | cons a l ih =>
    have ⟨_, rest⟩ := List.forall_mem_cons.1 h
    have := ih rest
    simp only [sumOf]; clear ih h rest; grind

theorem sumOf_congr (h : ∀ a ∈ l, f a = g a) : sumOf f l = sumOf g l :=
  Std.le_antisymm (sumOf_le fun a m => h a m ▸ le_refl _) (sumOf_le fun a m => h a m ▸ le_refl _)

theorem sumOf_add (f g : α → K) (l : List α) :
    sumOf (fun a => f a + g a) l = sumOf f l + sumOf g l := by
  induction l <;> simp only [sumOf] <;> grind

theorem sumOf_mul (c : K) (f : α → K) (l : List α) : sumOf (fun a => c * f a) l = c * sumOf f l :=
  by
  induction l <;> simp only [sumOf] <;> grind

theorem sumOf_neg (f : α → K) (l : List α) : sumOf (fun a => -f a) l = -sumOf f l := by
  induction l <;> simp only [sumOf] <;> grind

theorem sumOf_zero (l : List α) : sumOf (fun _ => (0 : K)) l = 0 := by
  induction l <;> simp only [sumOf] <;> grind

theorem sumOf_sublist (nonneg : ∀ a, 0 ≤ f a) (h : k.Sublist l) : sumOf f k ≤ sumOf f l := by
  induction h with
  | slnil => exact le_refl _
  | cons a | cons_cons a => have := nonneg a; simp only [sumOf]; grind

theorem sumOf_nonneg (nonneg : ∀ a ∈ l, 0 ≤ f a) : 0 ≤ sumOf f l :=
  sumOf_zero (K := K) l ▸ sumOf_le nonneg

theorem abs_sumOf (f : α → K) (l : List α) : abs (sumOf f l) ≤ sumOf (fun a => abs (f a)) l := by
  induction l with
  | nil => simp only [sumOf, abs_zero, le_refl]
  | cons a l ih => have := abs_add (f a) (sumOf f l); simp only [sumOf]; grind

theorem sumOf_range_succ (f : Nat → K) (n : Nat) :
    sumOf f (List.range (n + 1)) = sumOf f (List.range n) + f n := by
  simp only [List.range_succ, sumOf_append, sumOf]; grind

/-- Two sums that differ in one term. -/
theorem sumOf_update {f g : Nat → K} {j n : Nat} (inside : j < n) (same : ∀ i, i ≠ j → g i = f i) :
    sumOf g (List.range n) = sumOf f (List.range n) + (g j - f j) := by
  induction n with
  | zero => omega
  | succ n ih =>
    simp only [sumOf_range_succ]
    by_cases last : j = n
    · rw [sumOf_congr (g := f) fun i m => same i (by have := List.mem_range.1 m; omega), last]
      grind
    · rw [ih (by omega), same n (by omega)]; grind

/-- Distinct terms of a sum of magnitudes add up to no more than it. -/
theorem sumOf_distinct {f : Nat → K} {n : Nat} {l : List Nat} (nonneg : ∀ i, 0 ≤ f i)
    (distinct : l.Nodup) (inside : ∀ i ∈ l, i < n) : sumOf f l ≤ sumOf f (List.range n) := by
  induction l generalizing f with
  | nil => exact sumOf_nonneg fun i _ => nonneg i
  | cons j l ih =>
    have ⟨fresh, distinct⟩ := List.nodup_cons.1 distinct
    have ⟨here, inside⟩ := List.forall_mem_cons.1 inside
    have := ih (f := fun i => if i = j then 0 else f i)
      (fun i => by split; exact le_refl _; exact nonneg i) distinct inside
    rw [sumOf_update (f := f) here fun i h => if_neg h,
      sumOf_congr (g := f) fun i m => if_neg fun (h : i = j) => fresh (h ▸ m), if_pos rfl] at this
    simp only [sumOf]; clear ih nonneg inside; grind

end TorchLean
