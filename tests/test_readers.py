from pathlib import Path

import numpy as np
import pytest

import gengrad
from gengrad.law.readers import guess_kind, parse, read_matrix

M = [[1, 0.5, 0.25], [0.4, 0.9, 0.6], [0.1, 0.7, 0.8]]
ABC, HUES, NAN = ["a", "b", "c"], [0, 15, 30], np.nan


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
    assert found.labels == labels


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
        ("A title\n\ntrain;test;accuracy", "{a};{b};{x}"),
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
    assert found.labels == HUES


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
        (b"train,test,seed,score\n1,1,0,5\n1,1,0,6", "stands twice"),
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
    for unclear in m * (1 - np.eye(3)), np.where(np.eye(3), NAN, m), 2 - m - m.mT:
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
            values, labels, _ = read_matrix("m.csv")
        except ValueError as error:
            assert "\n" not in str(error) and "broadcast" not in str(error), characters
        else:
            assert values.shape[1] == values.shape[2] == len(labels or values[0]), characters


def test_published_files(published):
    assert gengrad.fit(published / "ekman_similarity.csv", dims=2, p=2).stress == pytest.approx(
        0.0231, abs=1e-4
    )
    assert gengrad.fit(published / "morse_dissimilarity.csv", dims=2).stress == pytest.approx(
        0.18071, abs=1e-4
    )
    digits = published / "raw" / "morse_digits_tab.txt"
    assert "10 stimuli as similarities" in gengrad.fit(digits).read
    assert gengrad.fit(digits, "similarity").g[0, 1] == pytest.approx(0.63)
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
    assert found.labels == [0, 5]
    np.testing.assert_equal(found.values, [[[1, 2], [np.nan, np.nan]]])
