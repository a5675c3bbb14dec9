import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator
from shops import design, shoppers

import fastlinear
from fastlinear.base.errors import DataWarning, SettingsError


def run(model, path, feed):
    model.export(path)
    onnx.checker.check_model(graph := onnx.load(path), full_check=True)
    evaluator = ReferenceEvaluator(graph)
    is_text = {
        item.name: item.type.tensor_type.elem_type == onnx.TensorProto.STRING for item in graph.graph.input
    }
    outputs = evaluator.run(None, {name: feed(name, text) for name, text in is_text.items()})
    return dict(zip(evaluator.output_names, outputs, strict=True))


@pytest.mark.parametrize(
    ("target", "options"),
    [
        ("bought", {}),
        ("tier", {"bins": {"age": 4}, "crosses": [("city", "plan")]}),
        ("bought", {"loss": "hinge", "probability": True, "missing": ["-1", "unknown"]}),
        ("tier", {"loss": "hinge", "probability": True}),
        ("spend", {"offset": "years"}),
        ("visits", {"exposure": "years"}),
    ],
)
def test_the_graph_reproduces_predictions_with_holes_and_new_categories(target, options, tmp_path):
    def table(seed):
        rows = shoppers(target, seed=seed).assign(
            years=np.linspace(0.5, 2, 400), plan=["basic", "plus"] * 200
        )
        rows.loc[::7, "age"], rows.loc[::9, "city"], rows.loc[1::20, "income"] = np.nan, "", -1
        return rows

    model, rows = fastlinear.train(table(0), "y", **options), table(1)
    rows.loc[:4, "city"] = "Rome", "?", "NA", " Oslo", "unknown"
    found = run(
        model, tmp_path / "m.onnx", lambda name, text: rows[[name]].to_numpy(object if text else float)
    )
    with pytest.warns(DataWarning, match="not seen"):
        if model.classes is None:
            np.testing.assert_allclose(found["prediction"], model.predict(rows), rtol=1e-9)
        else:
            np.testing.assert_allclose(found["probabilities"], model.predict_proba(rows), atol=1e-9)
            assert found["prediction"].tolist() == model.predict(rows).tolist()


def test_a_model_of_a_matrix_takes_a_matrix(tmp_path):
    table = shoppers("bought")
    model = fastlinear.train(X := design(table), table.y == "yes")
    found = run(model, tmp_path / "m.onnx", lambda *_: X)
    np.testing.assert_allclose(found["probabilities"], model.predict_proba(X), atol=1e-9)
    np.testing.assert_array_equal(found["prediction"], model.predict(X), strict=True)


def test_text_is_refused_by_name(tmp_path):
    model = fastlinear.train(shoppers("bought"), "y", text="city")
    with pytest.raises(SettingsError, match=r"cannot express 'city' \(text\)"):
        model.export(tmp_path / "m.onnx")
    assert not list(tmp_path.iterdir())
