import Proofs.Packing
import Proofs.Rational

/-! # The error of binary64 addition and multiplication, from Lean's model of `Float` -/

namespace TorchLean.Binary64

open Float.Model UnpackedFloat Binary32

def signum (s : Sign) : Rat := (s.apply 1 : Int)

def value : UnpackedFloat → Rat
  | .finite s m e _ => signum s * (m * 2 ^ e)
  | _ => 0

@[irreducible] def underflow : Rat := 2 ^ (-1074 : Int)

/-- A finite number within a unit in the last place of `v`. -/
def Near (v : Rat) (u : UnpackedFloat) : Prop :=
  Canonical u ∧ (value u - v).abs ≤ v.abs / 2 ^ 52 + underflow

theorem two_pow_pos (e : Int) : (0 : Rat) < 2 ^ e := Rat.zpow_pos (by decide)

theorem underflow_pos : 0 < underflow := by decide +kernel

theorem two_pow_add (e : Int) (k : Nat) : (2 : Rat) ^ (e + k) = (2 ^ k : Nat) * 2 ^ e := by
  rw [Rat.zpow_add (by decide), Rat.zpow_natCast, Rat.mul_comm]; simp

theorem signum_cases (s : Sign) : signum s = 1 ∨ signum s = -1 := by cases s <;> decide

theorem apply_eq (s : Sign) (n : Int) : (s.apply n : Int) = signum s * n := by
  cases s <;> simp [signum, Sign.apply, Rat.neg_mul]

theorem shifted (m k : Nat) :
    (ExtendedMantissa.ofMantissaAndAccuracy m .exact >>> k).mantissa = m / 2 ^ k := by
  induction k with
  | zero => exact (Nat.div_one m).symm
  | succ k ih => rw [Nat.pow_succ, ← Nat.div_div_eq_div_mul, ← ih]; rfl

theorem rounded_cases (em : ExtendedMantissa) :
    em.roundedMantissa = em.mantissa ∨ em.roundedMantissa = em.mantissa + 1 := by
  rcases em with ⟨m, _ | _, _ | _⟩ <;> simp [ExtendedMantissa.roundedMantissa,
    ExtendedMantissa.accuracy, Accuracy.roundToNearestEven] <;> omega

theorem target_eq (m : Nat) (e : Int) :
    Format.binary64.targetExponent (totalExponent m e) = max (m.log2 + e - 52) (-1074) := by
  show max (_ - 53 : Int) (-1074) = _
  unfold totalExponent; omega

theorem log2_facts (m : Nat) : (m.log2 < 52 ↔ m < 2 ^ 52) ∧ (m.log2 < 53 ↔ m < 2 ^ 53) ∧
    (m.log2 < 54 ↔ m < 2 ^ 54) := by
  by_cases zero : m = 0
  · subst zero; decide
  · exact ⟨Nat.log2_lt zero, Nat.log2_lt zero, Nat.log2_lt zero⟩

/-- The second shift of a rounding, which only renormalises. -/
theorem renormalised (s : Sign) (r : Nat) (e : Int) (small : r ≤ 2 ^ 53) (least : -1074 ≤ e)
    (normal : 2 ^ 52 ≤ r ∨ e = -1074) :
    let p := shiftToTargetExponent .binary64 r e .exact
    let u : UnpackedFloat := if h : p.1.mantissa = 0 then .zero s
        else .finite s _ p.2 (Nat.pos_of_ne_zero h)
    Canonical u ∧ value u = signum s * (r * 2 ^ e) := by
  have := log2_facts r
  simp only [shiftToTargetExponent, shiftToExponent, target_eq, shifted]
  by_cases carry : r = 2 ^ 53
  · have one : (max (r.log2 + e - 52) (-1074) - e).toNat = 1 := by omega
    simp only [one]
    rw [dif_neg (by omega)]
    refine ⟨by simp only [Canonical]; omega, ?_⟩
    simp only [value, two_pow_add, ← Rat.mul_assoc (Nat.cast _), ← Rat.natCast_mul]
    rw [show r / 2 ^ 1 * 2 ^ 1 = r by omega]
  · have none : (max (r.log2 + e - 52) (-1074) - e).toNat = 0 := by omega
    simp only [none, Nat.pow_zero, Nat.div_one]
    split
    · subst r; simp [Canonical, value]
    · exact ⟨by simp only [Canonical]; omega, by simp [value]⟩

theorem roundWithAccuracy_near (s : Sign) {m : Nat} {e : Int} (enough : 2 ^ 52 ≤ m ∨ e ≤ -1074) :
    Near (signum s * (m * 2 ^ e)) (roundWithAccuracy .binary64 s m e .exact) := by
  have logs := log2_facts m
  obtain ⟨k, shift⟩ : ∃ k : Nat, k = max (m.log2 + e - 52) (-1074) - e :=
    ⟨_, Int.toNat_of_nonneg (by omega)⟩
  have first : shiftToTargetExponent .binary64 m e .exact =
      (ExtendedMantissa.ofMantissaAndAccuracy m .exact >>> k, e + k) := by
    simp only [shiftToTargetExponent, shiftToExponent, target_eq, ← shift, Int.toNat_natCast]
  have cases := rounded_cases (ExtendedMantissa.ofMantissaAndAccuracy m .exact >>> k)
  rw [shifted] at cases
  have pos := Nat.two_pow_pos k
  have small : m / 2 ^ k < 2 ^ 53 := by
    rw [Nat.div_lt_iff_lt_mul pos, ← Nat.pow_add]
    exact Nat.lt_of_lt_of_le Nat.lt_log2_self (Nat.pow_le_pow_right (by decide) (by omega))
  have normal : 2 ^ 52 * 2 ^ k ≤ m ∨ e + k = -1074 := by
    refine (Decidable.em _).symm.imp_left fun (h : ¬e + k = -1074) => ?_
    rw [← Nat.pow_add, show 52 + k = m.log2 by omega]
    exact Nat.log2_self_le (by omega)
  have large := Nat.le_div_iff_mul_le (x := 2 ^ 52) (y := m) pos
  simp only [roundWithAccuracy, first]
  obtain ⟨r, named⟩ : ∃ r, (ExtendedMantissa.ofMantissaAndAccuracy m .exact >>> k).roundedMantissa =
      r :=
    ⟨_, rfl⟩
  simp only [named] at cases ⊢
  have ⟨canonical, same⟩ := renormalised s r (e + k) (by omega) (by omega) (by omega)
  refine ⟨canonical, ?_⟩
  rw [same]; clear same canonical first named
  have close : r * 2 ^ k ≤ m + 2 ^ k ∧ m ≤ r * 2 ^ k + 2 ^ k := by
    have := Nat.div_add_mod' m (2 ^ k)
    have := Nat.mod_lt m pos
    rcases cases with rfl | rfl <;> (try rw [Nat.add_mul]) <;> omega
  have scaled {a b : Nat} (h : a ≤ b) :=
    Rat.mul_le_mul_of_nonneg_right (nat_le h) (Rat.le_of_lt (two_pow_pos e))
  have above := scaled close.1
  have below := scaled close.2
  have nonneg := scaled (Nat.zero_le m)
  have unit : (2 : Rat) ^ (e + k) ≤ m * 2 ^ e / 2 ^ 52 + underflow := by
    have := underflow_pos
    rcases normal with h | h
    · have := scaled h
      rw [two_pow_add]; rw [Rat.natCast_mul] at this
      generalize 2 ^ k = w at this ⊢
      generalize (2 : Rat) ^ e = p at this nonneg ⊢
      clear scaled above below close cases large small shift logs enough h pos
      simp at this; grind
    · rw [h, show (2 : Rat) ^ (-1074 : Int) = underflow by unfold underflow; rfl]
      generalize (2 : Rat) ^ e = p at nonneg ⊢
      clear scaled above below close cases large small shift logs enough h pos
      simp at nonneg; grind
  rw [two_pow_add] at unit ⊢
  simp only [Rat.natCast_add, Rat.natCast_mul] at above below
  clear scaled close cases large small shift logs enough normal pos
  generalize ((2 ^ k : Nat) : Rat) = w, (2 : Rat) ^ e = p, (m : Rat) = x, (r : Rat) = y at *
  have := abs_bounds (signum s * (x * p))
  rw [abs_le]
  rcases signum_cases s with h | h <;> rw [h] at this ⊢ <;> grind

theorem decreased (m : Nat) (e t : Int) :
    ((decreaseExponent m e t).1 : Rat) * 2 ^ (min e t) = m * 2 ^ e := by
  have := two_pow_add (min e t) (e - t).toNat
  rw [show min e t + (e - t).toNat = e by omega] at this
  rw [this, decreaseExponent, Nat.shiftLeft_eq, Rat.natCast_mul, Rat.mul_assoc]

theorem round_near (s : Sign) {m : Nat} (e : Int) (pos : m ≠ 0) :
    Near (signum s * (m * 2 ^ e)) (round .binary64 s m e) := by
  simp only [round, target_eq]
  generalize target : max (m.log2 + e - 52) (-1074) = t
  rw [← decreased m e t, show (decreaseExponent m e t).2 = min e t by
    simp [decreaseExponent]; omega]
  refine roundWithAccuracy_near s ((Decidable.em _).symm.imp_left fun (h : ¬min e t ≤ -1074) => ?_)
  rw [decreaseExponent, Nat.shiftLeft_eq]
  refine Nat.le_trans ?_ (Nat.mul_le_mul_right _ (Nat.log2_self_le pos))
  rw [← Nat.pow_add]; exact Nat.pow_le_pow_right (by decide) (by omega)

theorem near_self {u : UnpackedFloat} {v : Rat} (h : Canonical u) (same : value u = v) : Near v u :=
  ⟨h, by have := underflow_pos; have := Rat.abs_nonneg (x := v); rw [abs_le]; grind⟩

theorem normalize_near (m e : Int) (s : Sign) : Near (m * 2 ^ e) (normalize .binary64 m e s) := by
  unfold normalize; split <;> rename_i h
  · have h := Int.compare_eq_lt.1 h
    have := round_near .negative (m := (-m).toNat) e (by omega)
    rwa [← Rat.mul_assoc, ← Rat.intCast_natCast, ← apply_eq,
      show Sign.negative.apply (-m).toNat = m by simp only [Sign.apply]; omega] at this
  · exact near_self trivial (by simp [Int.compare_eq_eq.1 h, value])
  · have h := Int.compare_eq_gt.1 h
    have := round_near .positive (m := m.toNat) e (by omega)
    rwa [← Rat.mul_assoc, ← Rat.intCast_natCast, ← apply_eq,
      show Sign.positive.apply m.toNat = m by simp only [Sign.apply]; omega] at this

/-- What an operation on `a` and `b` gives, whose exact result is `v`. -/
def Result (a b : UnpackedFloat) (v : Rat) (u : UnpackedFloat) : Prop :=
  Canonical u ∧ (u.isFinite → a.isFinite ∧ b.isFinite ∧ Near v u)

theorem Near.result {a b u : UnpackedFloat} {v : Rat} (h : Near v u) (ha : a.isFinite)
    (hb : b.isFinite) : Result a b v u := ⟨h.1, fun _ => ⟨ha, hb, h⟩⟩

theorem add_result {a b : UnpackedFloat} (ha : Canonical a) (hb : Canonical b) :
    Result a b (value a + value b) (UnpackedFloat.add .binary64 a b) := by
  cases a <;> cases b <;> simp only [UnpackedFloat.add] <;> (try split) <;>
    first | exact ⟨trivial, fun h => (Bool.false_ne_true h).elim⟩ | refine Near.result ?_ rfl rfl
  case finite.finite s m e _ t n f _ =>
    have := normalize_near (s.apply (decreaseExponent m e (min e f)).1 +
      t.apply (decreaseExponent n f (min e f)).1) (min e f) .positive
    have first := decreased m e (min e f)
    have second := decreased n f (min e f)
    rw [show min e (min e f) = min e f by omega] at first
    rw [show min f (min e f) = min e f by omega] at second
    simp only [Rat.intCast_add, apply_eq, Rat.add_mul, Rat.mul_assoc, Rat.intCast_natCast, first,
      second] at this
    exact this
  all_goals
    exact near_self (by first | assumption | trivial)
      (by simp [value, Rat.add_zero, Rat.zero_add])

theorem mul_result {a b : UnpackedFloat} (ha : Canonical a) (hb : Canonical b) :
    Result a b (value a * value b) (UnpackedFloat.mul .binary64 a b) := by
  cases a <;> cases b <;> simp only [UnpackedFloat.mul] <;>
    first | exact ⟨trivial, fun h => (Bool.false_ne_true h).elim⟩ | refine Near.result ?_ rfl rfl
  case finite.finite s m e hm t n f hn =>
    have := roundWithAccuracy_near (s * t) (m := m * n) (e := e + f) <| by
      have := Nat.le_mul_of_pos_right m hn
      have := Nat.le_mul_of_pos_left n hm
      simp only [Canonical] at ha hb; omega
    have signs : signum (s * t) = signum s * signum t := by cases s <;> cases t <;> decide +kernel
    rw [signs, Rat.natCast_mul, Rat.zpow_add (by decide)] at this
    refine cast (congrArg (Near · _) ?_) this
    simp only [value]; clear this signs ha hb
    generalize (2 : Rat) ^ e = p, (2 : Rat) ^ f = q; grind
  all_goals exact near_self trivial (by simp [value])

/-- The order of exponents, and then of mantissas, is that of magnitudes. -/
theorem magnitudes {s t m n e f hm hn} (ha : Canonical (.finite s m e hm))
    (hb : Canonical (.finite t n f hn)) (h : e < f ∨ e = f ∧ m < n) :
      (m : Rat) * 2 ^ e < n * 2 ^ f := by
  obtain ⟨k, rfl⟩ : ∃ k : Nat, f = e + k := ⟨(f - e).toNat, by omega⟩
  rw [two_pow_add, ← Rat.mul_assoc, ← Rat.natCast_mul]
  refine Rat.mul_lt_mul_of_pos_right (Rat.natCast_lt_natCast.2 ?_) (two_pow_pos e)
  simp only [Canonical] at ha hb
  cases k with
  | zero => omega
  | succ k =>
    have := Nat.mul_le_mul_left n
        (Nat.pow_le_pow_right (n := 2) (by decide) (show 1 ≤ k + 1 by omega))
    omega

theorem compare_values {a b : UnpackedFloat} (ha : Canonical a) (hb : Canonical b)
    (fa : a.isFinite) (fb : b.isFinite) : a.le b ↔ value a ≤ value b := by
  have pos {m : Nat} (e : Int) (h : 0 < m) := Rat.mul_pos (Rat.natCast_pos.2 h) (two_pow_pos e)
  have plus : signum .positive = 1 := rfl
  have minus : signum .negative = -1 := rfl
  cases a <;> cases b <;> try contradiction
  case zero.zero => simp [UnpackedFloat.le, UnpackedFloat.compare, value]
  case zero.finite s m e hm | finite.zero s m e hm _ =>
    have := pos e hm; clear pos
    cases s <;> simp only [UnpackedFloat.le, UnpackedFloat.compare, value, plus, minus] <;>
      generalize (m : Rat) * 2 ^ e = x at * <;> simp <;> grind
  case finite.finite s m e hm t n f hn =>
    have := pos e hm; have := pos f hn
    have less := magnitudes ha hb
    have more := magnitudes hb ha
    have same : e = f ∧ m = n → (m : Rat) * 2 ^ e = n * 2 ^ f := by rintro ⟨rfl, rfl⟩; rfl
    have order : (compare e f).then (compare m n) =
        if e < f ∨ e = f ∧ m < n then .lt else if e = f ∧ m = n then .eq else .gt := by
      simp only [Int.compare_eq_ite_lt, Nat.compare_eq_ite_lt]; clear pos less more same ha hb
      grind [Ordering.then]
    clear pos ha hb fa fb
    cases s <;> cases t <;>
      simp only [UnpackedFloat.le, UnpackedFloat.compare, value, plus, minus, order] <;>
      generalize (m : Rat) * 2 ^ e = x, (n : Rat) * 2 ^ f = y at * <;> clear order <;>
      (repeat' split) <;> simp <;> grind

end TorchLean.Binary64
