import Checker.Clause
import Proofs.Sweep

/-! # A run that meets a clause stays in the clause's box -/

namespace TorchLean

variable {K : Type} [OrderedField K] {z : Nat → K} {ctx : Context} {facts : Facts} {bounds : Bounds}
  {c : Constraint}

theorem Constraint.Met.nonpos (met : c.Met z) : sumOf (Summand.least z) c.summands ≤ 0 := by
  simp only [Met] at met; split at met
  · exact Std.le_of_lt met
  · exact met

theorem Constraint.Met.not_excluded (met : c.Met z) (hold : bounds.Hold z) : ¬ c.excluded bounds :=
  by
  simp only [excluded, Bool.and_eq_true, List.all_eq_true, known_eq, decide_eq_true_eq]
  intro ⟨⟨strict, finite⟩, nonneg⟩
  simp only [Met, strict, if_true] at met
  have total (f : Summand → Rat) (l : List Summand) : (ofRat (l.map f).sum : K) =
      sumOf (ofRat <| f ·) l := by
    induction l with
    | nil => exact ofRat_numeral 0
    | cons a l ih => rw [List.map_cons, List.sum_cons, ofRat_add, ih]; rfl
  have nonneg := ofRat_le (K := K) nonneg
  rw [total, ofRat_numeral] at nonneg
  refine Std.not_le.2 met (le_trans nonneg (sumOf_le fun s m => ?_))
  have ⟨low, high, _⟩ := greater_spec K (finite s m)
  have one (w least : Rat) (h : least ≤
      min (w * exactly (bounds.at s.source).low) (w * exactly (bounds.at s.source).high)) :
      ofRat least ≤ ofRat w * z s.source := by
    have ⟨first, second⟩ := Std.le_min_iff.1 h
    have := at_an_end (ofRat w) ((hold.at s.source).1 (finite_neg ▸ low))
        ((hold.at s.source).2 high)
    simp only [ofFloat, ← ofRat_mul] at this
    exact this.elim (le_trans (ofRat_le first)) (le_trans (ofRat_le second))
  unfold Summand.least smaller; split
  · exact one _ _ Std.min_le_left
  · exact one _ _ Std.min_le_right

def Row.Met (row : Row) (z : Nat → K) : Prop := ∃ c : Constraint, c.Met z ∧ row = c.row

theorem Combination.Holds.addRow {s : Combination} {n m} {row : Row} (h : s.Holds z n 0 0)
    (hold : bounds.Hold z)
    (met : row.Met z) : (s.addRow bounds n (Float.abs m) row).Holds z n 0 0 := by
  obtain ⟨c, met, rfl⟩ := met
  suffices ∀ v, s.Holds z n 0 v →
      (s.addRow bounds n m.abs c.row).Holds z n 0 (v + abs ⟦m⟧ * sumOf (Summand.least z) c.summands)
        from
    (this 0 h).mono (le_refl _) (by have := scale_le (abs_nonneg ⟦m⟧) met.nonpos; grind)
  simp only [Combination.addRow, Constraint.row, List.foldl_map]; clear met h
  induction c.summands generalizing s with
  | nil => exact fun v h => h.mono (le_refl _) (by simp only [sumOf]; grind)
  | cons a rest ih =>
    intro v h
    obtain ⟨w, has, same⟩ : ∃ w : K, ((Interval.ofRat a.low).hull (.ofRat a.high)).Has w ∧
        a.least z = w * z a.source := by
      unfold Summand.least smaller; split
      · exact ⟨_, (Interval.Has.ofRat _).hull_left, rfl⟩
      · exact ⟨_, (Interval.Has.ofRat _).hull_right, rfl⟩
    have near := has.around
    simp only [List.foldl_cons, sumOf, same]
    clear has same; generalize Interval.around _ = around at near ⊢
    have error := (near.mul (hold.at a.source).size (abs_nonneg _) (abs_nonneg _)).scaled m
    have := scale_le (abs_nonneg ⟦m⟧) (abs_bounds ((w - ⟦around.centre⟧) * z a.source)).1
    rw [abs_mul] at this
    exact (ih (v + abs ⟦m⟧ * (w * z a.source)) ((h.addNode (hold.at _)).pay
      (error.mono (by rw [ofFloat_abs]; clear ih; grind)))).mono (le_refl _) (by clear ih; grind)

theorem Sparse.sumOver_holds {clause : List Row} (weights : Sparse) (hold : bounds.Hold z)
    (met : ∀ row ∈ clause, row.Met z) (n : Nat) :
    (weights.sumOver clause bounds n (zeros n)).Holds z n 0 0 :=
  fold_invariant (P := (Combination.Holds · z n 0 0)) (.empty z _) fun k _ s h => by
    split
    · rename_i row found; exact h.addRow hold (met _ (List.mem_of_getElem? found))
    · exact h

theorem Shave.apply_has {clause : List Row} (shave : Shave) (admits : ctx.Admits z)
    (hold : facts.Hold ctx.network z) (met : ∀ row ∈ clause, row.Met z) :
    (shave.apply ctx facts (zeros ctx.network.size) clause).2.Has (z shave.node) :=
  (shave.toSide.bound_has admits hold (shave.weights.sumOver_holds hold.bounds met _)).hull_left

def Box.Has (box : Box) (z : Nat → K) : Prop := ∀ j (inside : j < box.size), box[j].Has (z j)

theorem Refutation.apply_has {clause : List Row} {box : Box} (r : Refutation) (admits :
    ctx.Admits z)
    (hold : facts.Hold ctx.network z) (met : ∀ row ∈ clause, row.Met z) (has : box.Has z) :
    ∃ found, r.apply ctx facts (zeros ctx.network.size) clause box = some found ∧ found.Has z := by
  simp only [apply]
  generalize made : Combination.toInputs _ _ _ _ _ _ = s
  have holds : s.Holds z ctx.region.box.size 0 0 := by
    subst made
    exact Combination.Holds.toInputs hold (r.weights.sumOver_holds hold.bounds met _)
  rw [if_neg fun less =>
    Std.lt_irrefl (less_lt less .zero (holds.inRegion admits.inside hold.bounds))]
  split
  case isFalse => exact ⟨_, rfl, has⟩
  generalize clipped : Array.ofFn _ = smaller
  have inside : Box.Has smaller z := fun j inside => by
    subst clipped; rw [Array.getElem_ofFn]
    refine .meet ?_ (holds.clip hold.bounds (by simpa using inside))
    unfold Array.getD; split
    · exact has _ _
    · exact hold.bounds.at _
  rw [if_neg fun crossed => have ⟨j, there, found⟩ := Array.any_eq_true.1 crossed;
    (inside j there).not_crossed found]
  exact ⟨_, rfl, inside⟩

def Clause.Met (clause : Clause) (z : Nat → K) : Prop := ∀ row ∈ clause.rows, row.Met z

theorem Visit.confine_has {clause : Clause} (visit : Visit) (admits : ctx.Admits z)
    (hold : facts.Hold ctx.network z) (met : clause.Met z) :
    ∃ found, visit.confine ctx facts (zeros ctx.network.size) clause = some found ∧ found.Has z :=
      by
  rw [confine, if_neg fun both => by
    have ⟨row, m, excluded⟩ := List.any_eq_true.1 (Bool.and_eq_true_iff.1 both).2
    obtain ⟨c, met, rfl⟩ := met row m
    exact met.not_excluded hold.bounds excluded]
  have has : Box.Has #[] z := nofun
  generalize (#[] : Box) = box at has
  induction visit.about clause.number generalizing box with
  | nil => exact ⟨box, rfl, has⟩
  | cons r rest ih =>
    have ⟨next, same, has⟩ := r.apply_has admits hold met has
    rw [List.foldlM_cons, same]; exact ih next has

theorem hullOf_has {boxes : List Box} (h : ∃ box ∈ boxes, box.Has z) : (hullOf boxes).Has z := by
  obtain _ | ⟨first, rest⟩ := boxes
  · exact nofun
  simp only [hullOf, List.mem_cons, exists_eq_or_imp] at h ⊢
  induction rest generalizing first with
  | nil => simpa using h
  | cons second rest ih =>
    refine ih _ ?_
    simp only [List.mem_cons, exists_eq_or_imp, ← or_assoc] at h
    refine h.imp_left fun either j inside => ?_
    rw [Array.getElem_zipWith]
    exact either.elim (fun h => (h j _).hull_left) fun h => (h j _).hull_right

end TorchLean
