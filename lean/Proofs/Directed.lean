import Checker.Directed
import Proofs.Binary64
import Proofs.Field

/-! # Outward rounding keeps bounds -/

namespace TorchLean

variable {K : Type} [OrderedField K] {a b x : Float} {p q v : K}

scoped notation "⟦" x "⟧" => ofFloat x

open Binary64 in
theorem exactly_eq (x : Float) : exactly x = value x.toModel.unpack := by
  unfold exactly; split <;> rename_i h
  · rw [h, apply_eq, value, Rat.intCast_natCast, Rat.mul_assoc]
  · unfold value; split
    · exact (h _ _ _ _ ‹_›).elim
    · rfl

/-- The most that an underflow is off by. -/
def η : K := ofRat Binary64.underflow

def Rounded (v : K) (x : Float) : Prop := abs (⟦x⟧ - v) ≤ abs v / 2 ^ 52 + η

open Binary64 in
theorem rounded_of_near {u} {v : Rat} (h : Near v u) (finite : (Float.ofModel (.pack u)).isFinite) :
    Rounded (ofRat v : K) (.ofModel (.pack u)) := by
  have : 4503599627370496 * (value u - v).abs ≤ v.abs + 4503599627370496 * underflow := by
    have := h.2; grind
  have := ofRat_le (K := K) this
  simp only [ofRat_mul, ofRat_add, ofRat_abs, ofRat_sub, ofRat_numeral] at this
  rw [Rounded, ofFloat, exactly_eq, unpack_pack_of_finite h.1 finite, η]; grind

open Binary64 in
theorem rounded_of_result {s t u} {v : Rat} (h : Result s t v u)
    (finite : (Float.ofModel (.pack u)).isFinite) :
    s.isFinite ∧ t.isFinite ∧ Rounded (ofRat v : K) (.ofModel (.pack u)) :=
  have ⟨first, second, near⟩ := h.2 (unpack_pack_of_finite h.1 finite ▸ finite)
  ⟨first, second, rounded_of_near near finite⟩

open Binary64 in
theorem add_spec (K) [OrderedField K] (finite : (a + b).isFinite) :
    a.isFinite ∧ b.isFinite ∧ Rounded (⟦a⟧ + ⟦b⟧ : K) (a + b) := by
  simp only [ofFloat, exactly_eq, ← ofRat_add]
  exact rounded_of_result (add_result (unpack_canonical _).1 (unpack_canonical _).1) finite

open Binary64 in
theorem mul_spec (K) [OrderedField K] (finite : (a * b).isFinite) :
    a.isFinite ∧ b.isFinite ∧ Rounded (⟦a⟧ * ⟦b⟧ : K) (a * b) := by
  simp only [ofFloat, exactly_eq, ← ofRat_mul]
  exact rounded_of_result (mul_result (unpack_canonical _).1 (unpack_canonical _).1) finite

theorem add_finite (h : (a + b).isFinite) : a.isFinite ∧ b.isFinite :=
  have ⟨one, other, _⟩ := (Binary64.add_result (Binary64.unpack_canonical a.toModel).1
    (Binary64.unpack_canonical b.toModel).1).2 <| Binary64.unpack_pack_of_finite
      (Binary64.add_result
    (Binary64.unpack_canonical a.toModel).1 (Binary64.unpack_canonical b.toModel).1).1 h ▸ h
  ⟨one, other⟩

open Binary64 in
theorem unpack_neg (a : Float) : (-a).toModel.unpack = a.toModel.unpack.neg := by
  have := unpack_canonical a.toModel
  refine unpack_pack ?_ ?_ <;> generalize a.toModel.unpack = u at * <;> cases u <;>
    first | exact this.1 | exact this.2

open Binary64 in
theorem unpack_abs (a : Float) : a.abs.toModel.unpack = a.toModel.unpack.abs := by
  have := unpack_canonical a.toModel
  refine unpack_pack ?_ ?_ <;> generalize a.toModel.unpack = u at * <;> cases u <;>
    first | exact this.1 | exact this.2

theorem finite_neg : (-a).isFinite = a.isFinite := by
  simp only [Float.isFinite, Float.Model.isFinite, unpack_neg]; cases a.toModel.unpack <;> rfl

theorem finite_abs : a.abs.isFinite = a.isFinite := by
  simp only [Float.isFinite, Float.Model.isFinite, unpack_abs]; cases a.toModel.unpack <;> rfl

open Binary64 Float.Model in
theorem ofFloat_neg (a : Float) : (⟦-a⟧ : K) = -⟦a⟧ := by
  simp only [ofFloat, exactly_eq, ← ofRat_neg, unpack_neg]; congr 1
  rcases a.toModel.unpack with _ | _ | _ | ⟨s⟩ <;> try rfl
  simp only [UnpackedFloat.neg, value, ← Rat.neg_mul]; cases s <;> rfl

open Binary64 Float.Model in
theorem ofFloat_abs (a : Float) : (⟦a.abs⟧ : K) = abs ⟦a⟧ := by
  simp only [ofFloat, exactly_eq, ← ofRat_abs, unpack_abs]; congr 1
  rcases a.toModel.unpack with _ | _ | _ | ⟨s, m, e, _⟩ <;> try rfl
  simp only [UnpackedFloat.abs, value]
  rw [Binary32.abs_mul, Rat.abs_of_nonneg
    (Rat.mul_nonneg Rat.natCast_nonneg (Rat.le_of_lt (two_pow_pos e)))]
  cases s <;> rfl

theorem le_unpacked : a ≤ b ↔ a.toModel.unpack.le b.toModel.unpack :=
  decide_eq_true_iff (p := a.toModel ≤ b.toModel)

open Binary64 in
theorem le_spec (K) [OrderedField K] (ha : a.isFinite) (hb : b.isFinite) :
    a ≤ b ↔ (⟦a⟧ : K) ≤ ⟦b⟧ := by
  rw [le_unpacked, compare_values (unpack_canonical _).1 (unpack_canonical _).1 ha hb]
  simp only [ofFloat, exactly_eq]
  refine ⟨ofRat_le, fun h => Rat.not_lt.1 fun less => ?_⟩
  have := ofRat_lt (K := K) less; grind

theorem known_eq : known x = x.isFinite := by
  have top : infinity.toModel.unpack = .infinity .positive := by rfl
  have : x.abs < infinity ↔ x.abs.toModel.unpack.lt infinity.toModel.unpack :=
    decide_eq_true_iff (p := x.abs.toModel < infinity.toModel)
  simp only [known, this, unpack_abs, top, Float.isFinite, Float.Model.isFinite]
  cases x.toModel.unpack <;> rfl

theorem unknown_infinite : ¬ unknown.isFinite := by decide +kernel

theorem ofFloat_zero : (⟦zero⟧ : K) = 0 := by
  rw [ofFloat, show exactly zero = 0 by decide +kernel, ofRat_numeral]

theorem ofFloat_one : (⟦one⟧ : K) = 1 := by
  rw [ofFloat, show exactly one = 1 by decide +kernel, ofRat_numeral]

theorem zero_finite : zero.isFinite := by decide +kernel

theorem epsilon_eq : (⟦epsilon⟧ : K) = 1 / 2 ^ 50 := by
  have := congrArg (ofRat (K := K)) (by decide +kernel : 1125899906842624 * exactly epsilon = 1)
  simp only [ofRat_mul, ofRat_numeral] at this; unfold ofFloat; grind

theorem η_nonneg : (0 : K) ≤ η := by
  have := ofRat_le (K := K) (Rat.le_of_lt Binary64.underflow_pos); rwa [ofRat_numeral] at this

theorem η_tiny : (2 ^ 60 * η : K) ≤ ⟦tiny⟧ := by
  have := ofRat_le (K := K)
    (by decide +kernel : 1152921504606846976 * Binary64.underflow ≤ exactly tiny)
  simp only [ofRat_mul, ofRat_numeral] at this; unfold ofFloat η; grind

theorem η_faint : (2 ^ 60 * η : K) ≤ ⟦tiny⟧ * ⟦faint⟧ ∧ (0 : K) ≤ ⟦faint⟧ := by
  have := ofRat_le (K := K)
    (by decide +kernel : 1152921504606846976 * Binary64.underflow ≤ exactly tiny * exactly faint)
  have sign := ofRat_le (K := K) (by decide +kernel : 0 ≤ exactly faint)
  simp only [ofRat_mul, ofRat_numeral] at this sign; unfold ofFloat η; grind

theorem faint_small : (2 ^ 50 * ⟦faint⟧ : K) ≤ ⟦leastWeight⟧ := by
  have := ofRat_le (K := K)
    (by decide +kernel : 1125899906842624 * exactly faint ≤ exactly leastWeight)
  simp only [ofRat_mul, ofRat_numeral] at this; unfold ofFloat; grind

theorem isZero_spec (K) [OrderedField K] (h : isZero x) : x.isFinite ∧ (⟦x⟧ : K) = 0 := by
  have h : x.abs ≤ zero := of_decide_eq_true h
  have finite : x.isFinite := by
    have bottom : zero.toModel.unpack = .zero .positive := by rfl
    rw [le_unpacked, unpack_abs, bottom] at h
    simp only [Float.isFinite, Float.Model.isFinite]
    generalize x.toModel.unpack = u at h
    cases u <;> first | rfl | contradiction
  rw [le_spec K (finite_abs.trans finite) zero_finite, ofFloat_abs, ofFloat_zero, abs_le] at h
  exact ⟨finite, by grind⟩

/-- Any float is its magnitude with its sign. One that is not finite stands for 0. -/
theorem sign_spec (x : Float) : (⟦x⟧ : K) = if zero ≤ x then abs ⟦x⟧ else -abs ⟦x⟧ := by
  by_cases finite : x.isFinite
  · have := le_spec K zero_finite finite
    rw [ofFloat_zero] at this; grind [abs_cases (⟦x⟧ : K)]
  · have : exactly x = 0 := by
      simp only [Float.isFinite, Float.Model.isFinite] at finite
      unfold exactly; split
      · rename_i h; rw [h] at finite; exact (finite rfl).elim
      · rfl
    rw [ofFloat, this, ofRat_numeral, abs_zero]; grind

theorem atMost_spec (K) [OrderedField K] (h : atMost a b) :
    a.isFinite ∧ b.isFinite ∧ (⟦a⟧ : K) ≤ ⟦b⟧ := by
  simp only [atMost, known_eq, Bool.and_eq_true, decide_eq_true_eq] at h
  exact ⟨h.1.2, h.2, (le_spec K h.1.2 h.2).1 h.1.1⟩

theorem less_spec (K) [OrderedField K] (h : less a b) :
    a.isFinite ∧ b.isFinite ∧ (⟦a⟧ : K) < ⟦b⟧ := by
  simp only [less, known_eq, Bool.and_eq_true, Bool.not_eq_true', decide_eq_false_iff_not] at h
  exact ⟨h.1.2, h.2, by have := mt (le_spec K h.2 h.1.2).2 h.1.1; grind⟩

/-! ## Bounds -/

def Above (x : Float) (v : K) : Prop := x.isFinite → v ≤ ⟦x⟧
def Below (x : Float) (v : K) : Prop := x.isFinite → ⟦x⟧ ≤ v

theorem Above.self (x : Float) : Above x (⟦x⟧ : K) := fun _ => le_refl _
theorem Below.self (x : Float) : Below x (⟦x⟧ : K) := fun _ => le_refl _
theorem Above.zero : Above zero (0 : K) := ofFloat_zero (K := K) ▸ .self _
theorem Below.zero : Below zero (0 : K) := ofFloat_zero (K := K) ▸ .self _
theorem Above.abs (x : Float) : Above x.abs (abs ⟦x⟧ : K) := ofFloat_abs (K := K) x ▸ .self _
theorem Above.unknown : Above unknown v := (unknown_infinite · |>.elim)
theorem Below.unknown : Below unknown v := (unknown_infinite · |>.elim)
theorem Above.mono (h : Above x p) (k : q ≤ p) : Above x q := fun f => le_trans k (h f)
theorem Below.mono (h : Below x p) (k : p ≤ q) : Below x q := fun f => le_trans (h f) k

theorem Above.neg (h : Above x v) : Below (-x) (-v) := fun f => by
  have := h (finite_neg ▸ f); rw [ofFloat_neg]; grind

theorem Below.neg (h : Below x v) : Above (-x) (-v) := fun f => by
  have := h (finite_neg ▸ f); rw [ofFloat_neg]; grind

theorem atMost_le (h : atMost a b) (ha : Above a p) (hb : Below b q) : p ≤ q :=
  have ⟨one, other, order⟩ := atMost_spec K h
  le_trans (ha one) (le_trans order (hb other))

theorem less_lt (h : less a b) (ha : Above a p) (hb : Below b q) : p < q := by
  have ⟨one, other, order⟩ := less_spec K h
  have := ha one; have := hb other; grind

theorem up_finite (h : (up x).isFinite) : x.isFinite := (add_finite h).1

theorem down_finite (h : (down x).isFinite) : x.isFinite :=
  finite_neg ▸ up_finite (finite_neg ▸ h)

theorem addUp_finite (h : (a +↑ b).isFinite) : a.isFinite ∧ b.isFinite := add_finite (up_finite h)

/-- `x` is above `v` but for one rounding. -/
def Almost (x : Float) (v : K) : Prop := x.isFinite → v ≤ ⟦x⟧ + abs ⟦x⟧ / 2 ^ 51 + 2 * η

theorem Rounded.almost (h : Rounded p x) : p ≤ ⟦x⟧ + abs ⟦x⟧ / 2 ^ 51 + 2 * η := by
  have := abs_le.1 h
  have := abs_bounds (⟦x⟧ : K)
  have := η_nonneg (K := K)
  rcases abs_cases p with _ | _ <;> grind

theorem Almost.up_with_margin (h : Almost x v) : Above (up x) (v + ⟦tiny⟧ / 2) := fun finite => by
  have ⟨own, margin, last⟩ := add_spec K finite
  have ⟨scaled, _, second⟩ := add_spec K margin
  have ⟨_, _, first⟩ := mul_spec K scaled
  have := h own
  have := η_nonneg (K := K); have := η_tiny (K := K)
  rw [ofFloat_abs, epsilon_eq] at first
  unfold TorchLean.up Rounded at *
  clear h finite own margin scaled
  generalize (⟦x⟧ : K) = y, (⟦x.abs * epsilon⟧ : K) = s, (⟦x.abs * epsilon + tiny⟧ : K) = t at *
  have := abs_bounds y
  rw [abs_of_nonneg (a := abs y * _) (by grind)] at first
  have := abs_add y t
  rw [abs_le] at first
  rw [abs_of_nonneg (a := s + _) (by grind), abs_le] at second
  rw [abs_of_nonneg (a := t) (by grind)] at this
  rw [abs_le] at last
  grind

theorem Almost.up (h : Almost x v) : Above (up x) v :=
  h.up_with_margin.mono (by have := η_nonneg (K := K); have := η_tiny (K := K); grind)

theorem Above.add (ha : Above a p) (hb : Above b q) : Above (a +↑ b) (p + q) :=
  Almost.up fun finite => by
    have ⟨one, other, near⟩ := add_spec K finite
    have := near.almost; have := ha one; have := hb other; grind

theorem Almost.product (a b : Float) : Almost (a * b) (⟦a⟧ * ⟦b⟧ : K) :=
  fun finite => (mul_spec K finite).2.2.almost

theorem Above.product (a b : Float) : Above (a *↑ b) (⟦a⟧ * ⟦b⟧ : K) := (Almost.product a b).up

theorem mulUp_finite (K) [OrderedField K] (h : (a *↑ b).isFinite) : a.isFinite ∧ b.isFinite :=
  have ⟨one, other, _⟩ := mul_spec K (up_finite h)
  ⟨one, other⟩

theorem Above.mul (ha : Above a p) (hb : Above b q) (hp : 0 ≤ p) (hq : 0 ≤ q) :
    Above (a *↑ b) (p * q) := fun finite =>
  have ⟨one, other⟩ := mulUp_finite K finite
  le_trans (mul_le_mul (ha one) (hb other) hp hq) (Above.product a b finite)

theorem Above.count (n : Nat) : Above (countUp n) (n : K) := by
  unfold countUp; split
  · refine Almost.up fun finite => ?_
    have := (rounded_of_near (K := K) (Binary64.normalize_near n.toUInt64.toNat 0 .positive)
        finite).almost
    rw [Rat.zpow_zero, Rat.mul_one, Rat.intCast_natCast, ofRat_natCast] at this
    exact le_trans (natCast_le (by simp; omega)) this
  · exact .unknown

theorem max_spec (K) [OrderedField K] (ha : a.isFinite) (hb : b.isFinite) :
    (max a b).isFinite ∧ (⟦a⟧ : K) ≤ ⟦max a b⟧ ∧ (⟦b⟧ : K) ≤ ⟦max a b⟧ := by
  have := le_spec K ha hb
  have same : max a b = if a ≤ b then b else a := rfl
  rw [same]; split <;> grind

theorem greater_spec (K) [OrderedField K] (h : (greater a b).isFinite) :
    a.isFinite ∧ b.isFinite ∧ (⟦a⟧ : K) ≤ ⟦greater a b⟧ ∧ (⟦b⟧ : K) ≤ ⟦greater a b⟧ := by
  simp only [greater, known_eq, Bool.and_eq_true] at h ⊢; split at h
  · rename_i both; rw [if_pos both]; exact ⟨both.1, both.2, (max_spec K both.1 both.2).2⟩
  · exact (unknown_infinite h).elim

theorem lesser_spec (K) [OrderedField K] (h : (lesser a b).isFinite) :
    a.isFinite ∧ b.isFinite ∧ (⟦lesser a b⟧ : K) ≤ ⟦a⟧ ∧ (⟦lesser a b⟧ : K) ≤ ⟦b⟧ := by
  simp only [lesser, known_eq, Bool.and_eq_true] at h ⊢; split at h
  · rename_i both
    have := le_spec K both.1 both.2
    have same : min a b = if a ≤ b then a else b := rfl
    rw [if_pos both, same]; clear same h; split <;> grind
  · exact (unknown_infinite h).elim

theorem Above.greater_left (h : Above a v) : Above (greater a b) v := fun f =>
  have ⟨one, _, order, _⟩ := greater_spec K f; le_trans (h one) order
theorem Above.greater_right (h : Above b v) : Above (greater a b) v := fun f =>
  have ⟨_, other, _, order⟩ := greater_spec K f; le_trans (h other) order
theorem Below.lesser_left (h : Below a v) : Below (lesser a b) v := fun f =>
  have ⟨one, _, order, _⟩ := lesser_spec K f; le_trans order (h one)
theorem Below.lesser_right (h : Below b v) : Below (lesser a b) v := fun f =>
  have ⟨_, other, _, order⟩ := lesser_spec K f; le_trans order (h other)

theorem Below.higher (ha : Below a v) (hb : Below b v) : Below (higher a b) v := by
  unfold TorchLean.higher; split <;> assumption

theorem Above.lower (ha : Above a v) (hb : Above b v) : Above (lower a b) v := by
  unfold TorchLean.lower; split <;> assumption

/-- A bound on a quantity that is not negative. -/
def Cap (x : Float) (v : K) : Prop := Above x v ∧ 0 ≤ v

theorem Cap.zero : Cap zero (0 : K) := ⟨.zero, le_refl _⟩
theorem Cap.abs (x : Float) : Cap x.abs (abs ⟦x⟧ : K) := ⟨.abs x, abs_nonneg _⟩
theorem Cap.count (n : Nat) : Cap (countUp n) (n : K) := ⟨.count n, natCast_nonneg n⟩

theorem Cap.add (ha : Cap a p) (hb : Cap b q) : Cap (a +↑ b) (p + q) :=
  ⟨ha.1.add hb.1, by have := ha.2; have := hb.2; grind⟩

theorem Cap.mul (ha : Cap a p) (hb : Cap b q) : Cap (a *↑ b) (p * q) :=
  ⟨ha.1.mul hb.1 ha.2 hb.2, mul_nonneg ha.2 hb.2⟩

end TorchLean
