from tc_onnx.tune.search import Search

SPACE = {knob: tuple(range(8)) for knob in "abcde"}


def distance(schedule, best):
    return 100 + sum((value - wanted) ** 2 for value, wanted in zip(schedule.values(), best, strict=True))


def evolve(seed):
    """The cost model believes in one optimum, and the timings show another."""
    search = Search(SPACE, lambda schedule: distance(schedule, (3, 3, 3, 3, 3)), seed)
    times, generation = {}, [search.first_choice]
    for _ in range(25):
        assert not times.keys() & set(generation)
        times |= {genome: distance(search.schedule(genome), (5, 1, 3, 4, 2)) for genome in generation}
        generation = search.offspring(times, lambda _: True)
    return search, times


def test_search_starts_at_the_cost_models_choice_and_moves_to_what_is_measured():
    search, times = evolve(seed=0)
    assert search.first_choice == (3, 3, 3, 3, 3)
    assert min(times, key=times.get) == (5, 1, 3, 4, 2)
    assert max(map(search.estimate, times)) <= 1.25 * 125


def test_search_is_seeded():
    assert list(evolve(1)[1]) == list(evolve(1)[1]) != list(evolve(2)[1])


def test_a_small_space_runs_out():
    search = Search({"a": (1, 2, 3)}, lambda _: 1.0, seed=0)
    assert len(search.offspring({}, lambda _: True)) == 2
    assert search.offspring({}, lambda _: True) == []
