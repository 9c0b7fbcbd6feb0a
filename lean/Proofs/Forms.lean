import Proofs.Field
import Proofs.Rounding

/-! # The hypotheses of `Spec.lean` are met

The rationals are an ordered field. On them, IEEE 754's rounding gives sums that `Sum` allows, and
the centre of each enclosure is a function that lies within it.
-/

namespace TorchLean

instance : OrderedField Rat := {}

theorem ofRat_self (q : Rat) : (ofRat q : Rat) = q := by
  show (q.num : Rat) / q.den = q
  rw [← Rat.mkRat_eq_div, Rat.mkRat_self]

theorem abs_self (q : Rat) : abs q = q.abs := by
  have := ofRat_abs (K := Rat) q; rwa [ofRat_self, ofRat_self, eq_comm] at this

/-- A partial sum of the curve's series. -/
def Curve.onRationals (f : Curve) (x : Rat) : Rat :=
  (enclosureAt x f.cells).elim 0 fun e => e.centre.eval ofRat fun _ => x

theorem Curve.onRationals_gives (f : Curve) {z : Nat → Rat} {a : Nat} {e : Enclosure}
    (defined : enclosureAt (z a) f.cells = some e) (radius : 0 ≤ e.relative ∧ 0 ≤ e.absolute) :
    (Op.curve f a).Gives z (f.onRationals (z a)) := by
  refine ⟨e, defined, ?_⟩
  simp only [Enclosure.Contains, onRationals, defined, Option.elim, abs_self, ofRat_self]
  generalize e.centre.eval (ofRat (K := Rat)) (fun _ => z a) = centre
  have := Rat.mul_nonneg radius.1 (Rat.abs_nonneg (x := centre))
  rw [Binary32.abs_le]; grind

namespace Binary32

def roundoff : Float := .ofBits 0x3E70000000000000

/-- 2⁻²⁴, 2⁻¹⁵⁰, and the greatest finite number. -/
def format : Format := ⟨roundoff, .ofBits 0x3690000000000000, .ofBits 0x47EFFFFFE0000000⟩

theorem format_eq : exactly roundoff = 1 / 2 ^ 24 ∧ exactly format.absolute = tiniest / 2 ∧
    exactly format.limit = largest := by decide +kernel

theorem format_rounds (v : Rat) : format.Rounds v (round v) := by
  have := round_error v
  simp only [Format.Rounds, abs_self, ofFloat, ofRat_self, format_eq.2.1]
  rw [show format.relative = roundoff from rfl, format_eq.1]; grind

theorem format_exact (v : Rat) : format.Rounds v v := by
  have := Rat.abs_nonneg (x := v); have := tiniest_pos
  simp only [Format.Rounds, abs_self, ofFloat, ofRat_self, format_eq.2.1]
  rw [show format.relative = roundoff from rfl, format_eq.1, abs_le]; grind

/-- Some way of adding up these products in binary32 gives `v`. The order and the grouping are
free, and each product is rounded or fused into an addition. -/
inductive Sum (z : Nat → Rat) : List Term → Rat → Prop
  | empty : Sum z [] 0
  | fused (w source) : Sum z [⟨w, roundoff, source⟩] (exactly w * z source)
  | rounded (w source) : Sum z [⟨w, roundoff, source⟩] (round (exactly w * z source))
  | add {s t a b} : Sum z s a → Sum z t b → Sum z (s ++ t) (round (a + b))
  | reorder {s t v} : Sum z s v → s.Perm t → Sum z t v

/-- Its rounding is covered too, since a fused product is rounded when 0 is added to it. -/
theorem Sum.covered {z terms v} (h : Sum z terms v) :
    TorchLean.Sum format z 0 terms v ∧ TorchLean.Sum format z 0 terms (round v) := by
  have term (w source) (v : Rat) (zero : z source = 0 → v = 0)
      (near : format.Rounds (exactly w * z source) v) :
      TorchLean.Sum format z 0 [⟨w, roundoff, source⟩] v :=
    .term _ v zero (by rwa [show (ofFloat w : Rat) = exactly w from ofRat_self _])
  have rounded (w source) :=
    term w source (round (exactly w * z source)) (by simp +contextual) (format_rounds _)
  induction h with
  | empty => rw [round_zero]; exact ⟨.empty, .empty⟩
  | fused w source =>
    exact ⟨term w source _ (by simp +contextual) (format_exact _), rounded w source⟩
  | rounded w source => rw [round_round]; exact ⟨rounded w source, rounded w source⟩
  | reorder _ same ih => exact ⟨.reorder ih.1 same, .reorder ih.2 same⟩
  | @add s t a b _ _ left right =>
    rw [round_round, and_self]
    by_cases noLeft : a = 0
    · exact .add left.1 right.2 (by rw [noLeft, Rat.zero_add, Rat.zero_add]; exact format_exact _)
        fun _ => by rw [noLeft, Rat.zero_add, Rat.zero_add]
    by_cases noRight : b = 0
    · exact .add left.2 right.1 (by rw [noRight, Rat.add_zero, Rat.add_zero]; exact format_exact _)
        fun _ => by rw [noRight, Rat.add_zero, Rat.add_zero]
    exact .add left.1 right.1 (format_rounds _) (·.elim (noLeft · |>.elim) (noRight · |>.elim))

end Binary32

end TorchLean
