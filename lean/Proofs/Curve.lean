import Checker.Curve
import Proofs.Jet

/-! # The lines pass below every function within the enclosures -/

namespace TorchLean

variable {K : Type} [OrderedField K] {x y : K} {e : Enclosure} {aim : Aim}

def Between (p q : Float) (x : K) : Prop := ⟦p⟧ ≤ x ∧ x ≤ ⟦q⟧ ∨ ⟦q⟧ ≤ x ∧ x ≤ ⟦p⟧

theorem Between.halves {p q} (h : Between p q x) (m : Float) : Between p m x ∨ Between q m x := by
  unfold Between at *; grind

theorem Between.symm {p q} (h : Between p q x) : Between q p x := Or.symm h

def Aim.height (aim : Aim) (x y : K) : K := signed aim.negated y - ⟦aim.slope⟧ * x

theorem Band.piece_below {p q} (between : Between p q x) (within : e.Contains x y) :
    Below (e.band.piece aim p q) (aim.height x y) := by
  have span : ((Interval.point zero).hull (.point q + -.point p)).Has (x - ⟦p⟧) := by
    have far := (Interval.Has.point (K := K) q).add (Interval.Has.point p).neg
    rcases between with _ | _
    · exact ⟨(Below.zero.mono (by grind)).lesser_left, (far.2.mono (by grind)).greater_right⟩
    · exact ⟨(far.1.mono (by grind)).lesser_right, (Above.zero.mono (by grind)).greater_left⟩
  have jet := e.centre.jet_has (x := ⟨.point p, .point one, .point zero⟩) (v := x) span
    ⟨_, _, _, .point p, .one, .zero, by grind⟩
  have size := (jet.range span).magnitude
  have radius := ((Interval.Has.ofRat e.relative).mul size).add (.ofRat e.absolute)
  obtain ⟨_, _, _, value, slope, bend, same⟩ := jet
  refine ((((value.signed _).add ((Interval.Has.point _).mul (.point p)).neg).add radius.neg).1.add
    (((slope.signed _).add (Interval.Has.point _).neg).dip (bend.signed _).1 span)).mono ?_
  simp only [Enclosure.Contains, abs_le] at within
  clear size radius span value slope bend between
  generalize e.centre.eval ofRat (fun _ => x) = centre at *
  generalize ofRat e.relative * abs centre = r at *
  unfold Aim.height
  cases aim.negated <;> simp only [signed, if_true, Bool.false_eq_true, if_false] <;>
    subst same <;> grind

theorem Band.refine_below {p q target depth} (between : Between p q x) (within : e.Contains x y) :
    Below (e.band.refine aim p q target depth) (aim.height x y) := by
  induction depth generalizing p q target with
  | zero => exact piece_below between within
  | succ depth ih =>
    simp only [refine]; split
    · exact piece_below between within
    split
    · rcases between.halves (p / 2 + q / 2) with h | h
      · exact (ih h).lesser_left
      · exact (ih h).lesser_right
    · exact .unknown

theorem Band.least_below {low high} (has : Interval.Has ⟨low, high⟩ x) (within : e.Contains x y) :
    Below (e.band.least aim low high) (aim.height x y) := by
  simp only [least, known_eq]; split
  · exact .unknown
  rename_i finite; simp at finite
  have between : Between low high x := .inl ⟨has.1 finite.1, has.2 finite.2⟩
  split
  · exact refine_below between within
  split
  · exact refine_below between.symm within
  rcases between.halves aim.contact with h | h
  · exact (refine_below h.symm within).lesser_left
  · exact (refine_below h.symm within).lesser_right

/-- If `bound` is known, the curve is defined at `x`, and `bound` is below it. -/
def Clears (cells : List (Rat × Option Enclosure)) (aim : Aim) (x : K) (bound : Float) : Prop :=
  bound.isFinite → ∃ e, enclosureAt x cells = some e ∧ ∀ y, e.Contains x y →
    ⟦bound⟧ ≤ aim.height x y

theorem Cells.least_clears {low high} (cells : List (Rat × Option Enclosure))
    (has : Interval.Has ⟨low, high⟩ x) :
    Clears cells aim x
      (least aim low high (cells.map fun (stop, e) => (.ofRat stop, e.map (·.band)))) := by
  induction cells generalizing low with
  | nil => exact (unknown_infinite · |>.elim)
  | cons cell rest ih =>
    obtain ⟨stop, e⟩ := cell
    have edge := Interval.Has.ofRat (K := K) stop
    simp only [List.map, least, Clears, enclosureAt]; split
    · rename_i past; rw [if_pos (atMost_le past edge.2 has.1)]; exact ih has
    rcases e with _ | e
    · exact (unknown_infinite · |>.elim)
    simp only [Option.map]
    by_cases beyond : ofRat stop ≤ x
    · rw [if_pos beyond, if_neg fun less => Std.not_le.2 (less_lt less has.2 edge.1) beyond]
      intro finite
      have ⟨_, later, _, order⟩ := lesser_spec K finite
      have ⟨e, found, below⟩ := ih (low := higher low (Interval.ofRat stop).low)
        ⟨has.1.higher (edge.1.mono beyond), has.2⟩ later
      exact ⟨e, found, fun y h => le_trans order (below y h)⟩
    · rw [if_neg beyond]
      refine fun finite => ⟨e, rfl, fun y within => ?_⟩
      have := Band.least_below (aim := aim) (low := low) (high :=
        lower high (Interval.ofRat stop).high)
        ⟨has.1, has.2.lower (edge.2.mono (Std.le_of_not_ge beyond))⟩ within
      revert finite; split
      · exact this
      · exact this.lesser_left

theorem Curves.cells_eq (curves : Curves) (f : Curve) : curves.cells f = f.bands := by
  unfold cells; split
  · rename_i entry found
    rw [entry.2, of_decide_eq_true (List.find?_some found :)]
  · rfl

variable {curves : Curves} {f : Curve} {range : Interval}

theorem Curves.least_below {negated slope contact} (has : range.Has x)
    (found : enclosureAt x f.cells = some e) (within : e.Contains x y) :
    Below (curves.least f negated range slope contact) (signed negated y - ⟦slope⟧ * x) := by
  rw [least, cells_eq]; intro finite
  obtain ⟨_, same, below⟩ := Cells.least_clears f.cells has finite
  obtain rfl := Option.some.inj (found.symm.trans same)
  exact below y within

theorem Curves.image_defined (has : range.Has x) (finite : (curves.image f range).low.isFinite) :
    (enclosureAt x f.cells).isSome := by
  simp only [image, least, cells_eq] at finite
  obtain ⟨_, found, _⟩ := Cells.least_clears f.cells has finite
  rw [found]; rfl

theorem Curves.image_has (has : range.Has x) (found : enclosureAt x f.cells = some e)
    (within : e.Contains x y) : (curves.image f range).Has y :=
  ⟨(least_below has found within).mono (by simp [signed, ofFloat_zero]; grind),
    (least_below has found within).neg.mono (by simp [signed, ofFloat_zero]; grind)⟩

end TorchLean
