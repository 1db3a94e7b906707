import json
from pathlib import Path

import numpy as np
import pytest
from conftest import cli

import gengrad
from gengrad.law import readers
from gengrad.law.kinds import guess_kind

M = [[1, 0.5, 0.25], [0.4, 0.9, 0.6], [0.1, 0.7, 0.8]]
ABC, HUES, NAN = ["a", "b", "c"], [0, 15, 30], np.nan


def parse(text):
    return readers.parse(text)[0]


def read_matrix(path):
    return readers.read_tables(path)[0]


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("1,.5,.25\n.4,.9,.6\n.1,.7,.8", None),
        ("  1   .5\t.25\n .4 .9  .6 \n.1 .7 .8", None),
        (",a,b,c\na,1,.5,.25\nb,.4,.9,.6\nc,.1,.7,.8", ABC),
        ("a,b,c\n1,.5,.25\n.4,.9,.6\n.1,.7,.8", ABC),
        ("a,1,.5,.25\nb,.4,.9,.6\nc,.1,.7,.8", ABC),
        ('"a" "b" "c"\n"a" 1 .5 .25\n"b" .4 .9 .6\n"c" .1 .7 .8', ABC),
        (
            "\ufeffMy study, 2026;;;\r\n;;;\r\nx;a;b;c\r\na;1;0,5;0,25\r\n\r\n"
            "b;0,4;0,9;0,6\r\nc;0,1;0,7;0,8\r\nSource: me;;;",
            ABC,
        ),
        ("Scores of my agents\n1 .5 .25\n.4 .9 .6\n.1 .7 .8", None),
        ("Scores of 3 agents in all\na b c\na 1 .5 .25\nb .4 .9 .6\nc .1 .7 .8", ABC),
        ("\tc\ta\tb\na\t.25\t1\t.5\nb\t.6\t.4\t.9\nc\t.8\t.1\t.7", ABC),
        (",,a,b,c,\n,a,100%,50%,25%,\n,b,40%,90%,60%,\n,c,10%,70%,80%,", ABC),
        (",a,b,c\n0,1,.5,.25\n1,.4,.9,.6\n2,.1,.7,.8", ABC),
        (",0,15,30\n0,1,.5,.25\n15,.4,.9,.6\n30,.1,.7,.8", HUES),
        ("hue,30,0,15\n0.0,.25,1,.5\n15.0,.6,.4,.9\n30.0,.8,.1,.7", HUES),
        ("0,15,30\n1,.5,.25\n.4,.9,.6\n.1,.7,.8", HUES),
        ("0 15 30\n0 1 .5 .25\n15 .4 .9 .6\n30 .1 .7 .8", HUES),
        ('"","X0","X15","X30"\n"0",1,.5,.25\n"15",.4,.9,.6\n"30",.1,.7,.8', HUES),
    ],
)
def test_a_square_matrix_however_it_was_saved(text, labels):
    Path("m.csv").write_bytes(text.encode())
    found = read_matrix("m.csv")
    np.testing.assert_allclose(found.values, [M])
    assert found.columns == labels


@pytest.mark.parametrize(
    ("text", "diagonal"),
    [
        ("0\n1 0\n2 3 0", 0),
        ("0,1,2\n0,3\n0", 0),
        ("0,1,2\n,0,3\n,,0", 0),
        (",a,b,c\na,0,,\nb,1,0,\nc,2,3,0", 0),
        (",a,b,c\na,0,1,2\nb,NA,0,3\nc,NA,NA,0", 0),
        ("1\n2 3", NAN),
        ("a b\nb 1\nc 2 3", NAN),
        (",a,b,c\na,,,\nb,1,,\nc,2,3,", NAN),
        (",a,b,c\na,,1,2\nb,,,3\nc,,,", NAN),
        ("NA,1,2\n1,NA,3\n2,3,NA", NAN),
    ],
)
def test_triangles_and_missing_diagonals(text, diagonal):
    np.testing.assert_equal(
        parse(text).values, [[[diagonal, 1, 2], [1, diagonal, 3], [2, 3, diagonal]]]
    )


@pytest.mark.parametrize(
    ("header", "line"),
    [
        ("train,test,seed,score", "{a},{b},{seed},{x}"),
        (",Seed,Return,Tested on,Trained on", "{row},{seed},{x},{b},{a}.0"),
        ("train test seed score", "{row} {a} {b} {seed} {x}"),
        ("A title\n\ntrain;test;run;accuracy", "{a};{b};{seed};{x}"),
        ("train_g,eval_g,train_seed,mean_reward,std_reward,value", "{a},{b},{seed},{x},{row},7"),
    ],
)
def test_long_tables(header, line):
    cells = [(seed, i, j) for seed in (0, 1) for i in (2, 0, 1) for j in range(3)]
    rows = [
        line.format(row=r, a=HUES[i], b=HUES[j], seed=s, x=M[i][j] + s)
        for r, (s, i, j) in enumerate(cells)
    ]
    found = parse("\n".join([header, *rows]))
    np.testing.assert_allclose(found.values, [M, np.add(M, 1)])
    assert found.columns == HUES


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "no numbers"),
        (b",1,2\n1,,3\n2,3,", "labels or data"),
        (b"a,b,c,d,e\n1,2,3\n1,2,3\n1,2,3", "header has 5 cells"),
        (b"1,2,3,4,5\n1,2,3,4,5\n1,2,3,4,5", "not square"),
        (b",a,b,c\na,1,2,3\nb,1,oops,3\nc,1,2,3", "row b holds 'oops'"),
        (b",a,b,c\na,1,oops,3\nb,1,2,3\nc,1,2,3", "row a holds 'oops'"),
        (b",a,b,c\na,1,2,3\nb,1,2,3\nc,1,oops,3", "row c holds 'oops'"),
        (b",a,b,c\na,1,2,3\nb,1,2,3\nd,1,2,3", "no column is named 'd'"),
        (b",a,a,c\na,1,2,3\na,1,2,3\nc,1,2,3", "'a' stands twice"),
        (b"1,2,3,4\n1,2,3,4\n1,2,3\n1,2,3,4", "row 3, on line 3, has 3 cells"),
        (b",a,b,c\na,1,2,3\nb,1,2\nc,1,2,3", "row 2 .b., on line 3"),
        (b"train,test,seed,score\n1,1,0,5\n1,2,6\n2,1,0,3", "row 2, on line 3"),
        (b"train,test,foo,bar\n1,1,0,5\n1,2,6,7", "choose with --score"),
        (b"train,test,lr,score\n1,1,1,5\n1,2,1,6\n1,1,2,7\n1,2,2,8", "column lr splits"),
        (b"0\t1,250\t3\n1,250\t0\t4\n3\t4\t0", "thousands"),
        ("1,2\n3,4".encode("utf-16"), "UTF-8"),
    ],
)
def test_a_bad_file_names_its_cause(content, cause):
    Path("m.csv").write_bytes(content)
    with pytest.raises(ValueError, match=cause):
        read_matrix("m.csv")


def test_arrays_are_read_and_never_unpickled():
    np.save("m.npy", [M, M])
    np.testing.assert_equal(read_matrix("m.npy").values, [M, M])
    np.save("m.npy", np.array(M, object))
    with pytest.raises(ValueError, match="Object arrays"):
        read_matrix("m.npy")


def test_the_kind_is_guessed_only_where_it_is_plain():
    m = np.array([M])
    assert [guess_kind(x)[0] for x in (m, m + m.mT, (m + m.mT) * (1 - np.eye(3)))] == [
        "scores",
        "similarity",
        "dissimilarity",
    ]
    for unclear in np.triu(m, 1), np.where(np.eye(3), NAN, m):
        with pytest.raises(ValueError, match="--kind"):
            guess_kind(unclear)


def test_mangled_files_are_read_or_refused_in_one_line():
    rng = np.random.default_rng(0)
    texts = [
        ",a,b,c\na,1,.5,.25\nb,.4,.9,.6\nc,.1,.7,.8",
        "0\n1 0\n2 3 0",
        "train,test,seed,score\n1,1,0,5\n1,2,0,6\n2,1,0,3",
    ]
    for _ in range(4000):
        characters = list(rng.choice(texts))
        for _ in range(rng.integers(1, 6)):
            at = rng.integers(len(characters) + 1)
            characters[at : at + rng.integers(4)] = rng.choice([*',;\t \n"-.0e#a', "", "NA", "inf"])
        Path("m.csv").write_text("".join(characters))
        try:
            values, labels, _, rows, *_ = read_matrix("m.csv")
        except gengrad.InputError as error:
            assert "\n" not in str(error) and "broadcast" not in str(error), characters
        else:
            assert values.shape[2] == len(labels or values[0]), characters
            assert values.shape[1] == len(rows or labels or values[0]), characters


def test_published_files(published):
    assert gengrad.fit(published / "ekman_similarity.csv", dims=2, p=2).stress == pytest.approx(
        0.0231, abs=1e-4
    )
    assert gengrad.fit(published / "morse_dissimilarity.csv", dims=2).stress == pytest.approx(
        0.18071, abs=1e-4
    )
    digits = published / "raw" / "morse_digits_tab.txt"
    assert "10 stimuli as similarities" in gengrad.fit(digits).read
    assert gengrad.fit(digits, "similarity", floor=0).g[0, 1] == pytest.approx(0.63)
    mangled = gengrad.fit(published / "raw" / "ekman_mangled_header.csv", dims=2, p=2)
    assert mangled.stress == pytest.approx(0.0231, abs=1e-4)
    with pytest.raises(ValueError, match="not square"):
        gengrad.fit(published / "raw" / "site_by_species_table.csv")


def test_a_zero_diagonal_does_not_turn_similarities_into_distances():
    for seed in range(10):
        x = np.random.default_rng(seed).random((12, 2))
        squared = ((x[:, None] - x) ** 2).sum(-1)
        assert guess_kind(squared[None])[0] == "dissimilarity"
        assert guess_kind(np.exp(-4 * squared[None]) - np.eye(12))[0] == "similarity"


def test_a_headers_case_a_units_row_and_failed_agents():
    assert parse("x,B,A\na,0.5,1\nb,1,0.25\n").values.tolist() == [[[1, 0.5], [0.25, 1]]]
    found = parse("train,test,score,learned\n-,-,-,-\n0,0,1,True\n0,5,2,True\n5,5,3,False\n")
    assert found.columns == [0, 5] and found.excuses == {5: "no agent learned it"}
    np.testing.assert_equal(found.values, [[[1, 2], [np.nan, np.nan]]])


COUNTS = np.array([[30, 6, 1, 0], [4, 60, 9, 2], [1, 3, 20, 5], [0, 1, 8, 45]])


def as_text(rows):
    return "\n".join(",".join(map(str, row)) for row in rows)


def with_totals(counts):
    wider = np.c_[counts, counts.sum(1)]
    return np.r_[wider, [wider.sum(0)]]


def labelled(header, labels, rows):
    return as_text([["", *header], *([name, *row] for name, row in zip(labels, rows))])


TRIALS = [(i, j) for i, j in np.ndindex(4, 4) for _ in range(COUNTS[i, j])]


@pytest.mark.parametrize(
    "text",
    [
        as_text(COUNTS),
        as_text(with_totals(COUNTS)),
        as_text(with_totals(COUNTS)[:4]),
        labelled([*"abcd", "Total"], [*"abcd", "Total"], with_totals(COUNTS)),
        labelled([*range(4), "All"], range(4), with_totals(COUNTS)),
        labelled([f"Pred {j}" for j in range(4)], [f"True {i}" for i in range(4)], COUNTS),
        labelled([f"said_{x}" for x in "abcd"], [f"was_{x}" for x in "abcd"], COUNTS),
        as_text([("y_true", "y_pred"), *(("abcd"[i], "abcd"[j]) for i, j in TRIALS)]),
        as_text(
            [
                ("trial", "stimulus", "response", "rt"),
                *((t, *x, t / 7) for t, x in enumerate(TRIALS)),
            ]
        ),
        as_text([("stimulus", "response", "n"), *((*x, COUNTS[x]) for x in sorted(set(TRIALS)))]),
    ],
    ids=len,
)
def test_counts_however_they_were_saved(text):
    Path("m.csv").write_text(text)
    found = gengrad.fit("m.csv")
    assert found.read_as == "counts" and found.returns.sum(0).tolist() == COUNTS.tolist()
    assert "as counts of responses" in found.read


X = np.arange(8)
FALL = np.exp(-abs(X[:, None] - X) / 2)


def test_whole_scores_and_percentages_of_same_are_not_counts():
    rng = np.random.default_rng(0)
    for top in 100, 500:
        scores = np.round(top * (0.95 * FALL + 0.04 * rng.random((8, 8))))
        assert guess_kind(scores[None])[0] == "scores"


def test_episodes_are_not_seeds():
    for seed in range(5):
        rng = np.random.default_rng(seed)
        agent = FALL + 0.03 * rng.standard_normal((8, 8))
        rows = [(e, i, j, agent[i, j] + rng.normal(0, 0.01)) for e, i, j in np.ndindex(10, 8, 8)]
        for first in "episode", "eval_seed", "":
            Path("m.csv").write_text(as_text([(first, "train", "test", "reward"), *rows]))
            found = gengrad.fit("m.csv")
            assert found.returns.shape == (1, 8, 8) and found.asymmetry_p is None


def test_a_column_that_splits_the_rows_gives_a_result_for_each_value():
    laws = {"ppo": FALL, "dqn": np.exp(-((X[:, None] - X) ** 2) / 8)}
    rows = [
        (name, 2 * k + seed, i, j, g[i, j], 100 + i)
        for k, (name, g) in enumerate(laws.items())
        for seed, i, j in np.ndindex(2, 8, 8)
    ]
    Path("m.csv").write_text(as_text([("algo", "seed", "a", "b", "y", "z"), *rows]))
    words = "fit m.csv --train a --test B --score y --json"
    for extra in [], ["--by", "algo"]:
        runs = json.loads(cli(*words.split(), *extra).stdout)["runs"]
        found = [(run["group"], run["shape"]) for run in runs]
        assert found == [("algo=ppo", "exponential"), ("algo=dqn", "gaussian")]
    both = gengrad.fit("m.csv", train="a", test="b", score="y")
    assert "train is a, test is b, score is y" in both.runs[0].read and "algo=dqn" in str(both)
    with pytest.raises(ValueError, match="no column 'c'"):
        gengrad.fit("m.csv", train="a", test="c")


def test_distances_by_subject_are_distances():
    rng = np.random.default_rng(0)
    x = rng.random((10, 2))
    d = np.linalg.norm(x[:, None] - x, axis=-1) + rng.normal(0, 0.02, (3, 10, 10))
    np.save("d.npy", d)
    rows = [(*at, d[at]) for at in np.ndindex(d.shape)]
    Path("d.csv").write_text(as_text([("subject", "from", "to", "distance"), *rows]))
    for name in "d.npy", "d.csv":
        found = gengrad.fit(name)
        assert (found.read_as, found.dims, found.beta) == ("dissimilarity", 2, None)


def test_a_workbook_and_a_frame_keep_their_labels():
    import pandas

    hues = 15 * X
    frame = pandas.DataFrame(FALL, hues, hues).iloc[:, ::-1]
    frame.to_excel("m.xlsx")
    long = frame.rename_axis(index="train", columns="test").stack().rename("score").reset_index()
    by_seed = pandas.concat([frame, frame], keys=[0, 1], names=["seed", "train"])
    for found in gengrad.fit("m.xlsx"), *map(gengrad.fit_law, [frame, long, by_seed]):
        assert found.stimuli == hues.tolist()
        assert found.physical.scale == pytest.approx(30, rel=0.01)
    partial = gengrad.fit_law(frame.loc[[30, 75]])
    assert partial.trained == [30, 75] and partial.shape == "exponential"


@pytest.mark.parametrize("case", ["floor", "no floor", "circle", "counts", "partial"])
def test_a_saved_table_refits_to_the_same_verdict(case):
    rng = np.random.default_rng(0)
    scores = 0.2 + FALL + 0.05 * rng.standard_normal((3, 8, 8))
    shuffled = rng.permutation(8)
    found = {
        "floor": lambda: gengrad.fit_law(
            scores[:, shuffled][:, :, shuffled], 0.1, stimuli=shuffled
        ),
        "no floor": lambda: gengrad.fit_law(scores, stimuli=list("abcdefgh")),
        "circle": lambda: gengrad.fit_law(scores, stimuli=X, period=9),
        "counts": lambda: gengrad.fit_law(rng.poisson(80 * FALL), stimuli=X),
        "partial": lambda: gengrad.fit_law(scores[:, :2], stimuli=X, trained=[0, 1]),
    }[case]()
    found.save("saved.csv")
    again = gengrad.fit("saved.csv")
    assert (again.verdict, again.floor) == (found.verdict, pytest.approx(found.floor))


@pytest.mark.parametrize(
    ("name", "dims", "beta"),
    [
        ("Nosofsky-Color-03", 3, 1.27),
        ("Miller-06db", 2, 1.0),
        ("Miller--12db", 3, 1.68),
        ("Grey", 2, 0.75),
    ],
)
def test_published_confusions_agree_with_an_independent_fit(published, name, dims, beta):
    found = gengrad.fit(published / "confusions" / f"{name}.csv")
    assert (found.read_as, found.dims) == ("counts", dims)
    assert found.beta == pytest.approx(beta, abs=0.02)


def confusions(beta, trials=400, seed=0):
    similarity = np.exp(-((abs(np.arange(8)[:, None] - np.arange(8)) / 1.3) ** beta))
    shares = similarity / similarity.sum(1, keepdims=True)
    return np.random.default_rng(seed).multinomial(trials, shares)


def trial_rows(counts, *extra):
    cells = [(i, j) for (i, j), count in np.ndenumerate(counts) for _ in range(count)]
    return [",".join(map(str, [*cell, *extra])) for cell in cells]


def test_a_crosstab_lacks_the_response_that_was_never_given():
    counts = confusions(1)[:, :7]
    lines = [",".join(map(str, [i, *row])) for i, row in enumerate(counts)]
    table = parse("\n".join(["stimulus,0,1,2,3,4,5,6", *lines]))
    assert table.values[0].tolist() == counts.tolist()
    assert readers.fit_table(table, None, {})["shape"] == "exponential"


@pytest.mark.parametrize("values", [("quiet", "noise"), (12, -6)])
def test_trials_are_split_by_any_column_that_changes_the_confusions(values):
    first = trial_rows(confusions(1), values[0])
    for beta, tables in (2, 2), (1, 1):
        second = trial_rows(confusions(beta, seed=1), values[1])
        found = readers.parse("\n".join(["stimulus,response,masker", *first, *second]))
        assert len(found) == tables
    assert "pooled over masker" in found[0].notes[0]


def test_trials_with_no_response_are_left_out():
    table = parse("\n".join(["stimulus,response,rt", *trial_rows(confusions(1), 0.5), "3,,2.0"]))
    assert table.values[0].tolist() == confusions(1).tolist()
    assert "1 trials have no response" in table.notes[0]


@pytest.mark.parametrize("name", ["size", "trials", "0"])
def test_tallied_trials_are_counts_whatever_the_tally_is_called(name):
    lines = [f"{i},{j},{count}" for (i, j), count in np.ndenumerate(confusions(1)) if count]
    table = parse("\n".join([f"stimulus,response,{name}", *lines]))
    assert table.kind == "counts" and table.values[0].tolist() == confusions(1).tolist()


def test_a_pivot_tables_blanks_are_zeros():
    counts = confusions(1)
    table = parse("\n".join(",".join(str(x or "") for x in row) for row in counts))
    assert not counts.all()
    assert readers.fit_table(table, None, {})["returns"][0].tolist() == counts.tolist()


@pytest.mark.parametrize(
    ("names", "cells"),
    [
        ("std,mean,count", "0.1,{score},12"),
        ("f1,n", "{score},12"),
        ("ret,distance", "{score},{change}"),
        ("count,mean,std,min,25%,50%,75%,max", "12,{score},1,2,3,4,5,6"),
    ],
)
def test_bookkeeping_is_not_taken_for_the_score(names, cells):
    lines = [
        f"{i},{j}," + cells.format(score=score, change=abs(i - j))
        for (i, j), score in np.ndenumerate(M)
    ]
    assert parse("\n".join([f"train,test,{names}", *lines])).values.tolist() == [M]
