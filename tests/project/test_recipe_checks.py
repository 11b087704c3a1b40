import pytest

from workbench import Project
from workbench.errors import UserError
from workbench.formats.files import InputFile
from workbench.store.log import Decision


@pytest.mark.parametrize(
    ("recipe", "expected"),
    [
        ("0.8 drop <sufix>", "no part <sufix>. Its parts are .*<suffix>"),
        ("initial all but <sufix>", "no part <sufix>"),
        ("canonical: drop <sufix>", "no part <sufix>"),
        ("substitute @nolist", "no dictionary @nolist"),
        ("ignore: from @nolist", "no dictionary @nolist"),
    ],
)
def test_a_recipe_that_names_an_unknown_part_or_dictionary_is_refused(
    new_project, recipe, expected
):
    for save in new_project.variants.save_recipes, new_project.variants.add_recipes:
        with pytest.raises(UserError, match=f"Line 2 .*{expected}"):
            save(f'reorder <suffix> "," <name>\n{recipe}')
    assert new_project.variants.get_user_recipes() == ""


def test_a_users_own_dictionary_can_be_named(new_project):
    new_project.dictionaries.add_entries("nolist", ["Freight"])
    new_project.variants.save_recipes("0.9 drop @nolist")
    (variants,) = new_project.variants.get_generator().generate(["Kestrel Freight Lines"])
    assert "Kestrel Lines" in [variant.text for variant in variants]


def test_a_stored_invalid_recipe_loads_and_blocks_no_other(new_project):
    text = 'drop <sufix>\n0.9 replace "Freight" with "Frt"\n'
    new_project.log.append([Decision("recipes", "company", {"text": text})])
    new_project.variants.add_recipes("0 acronym")
    assert new_project.variants.get_user_recipes() == f"{text}0 acronym\n"
    (variants,) = new_project.variants.get_generator().generate(["Kestrel Freight"])
    assert "Kestrel Frt" in [variant.text for variant in variants]


@pytest.mark.parametrize("settings", [{"kind": "person"}, {"kind": "item", "parts": ["brand"]}])
def test_exported_recipes_can_be_imported(tmp_path, settings):
    variants = Project.create(tmp_path / "project", **settings).variants
    assert variants.import_recipes(InputFile("recipes.txt", variants.format_recipes().encode())) > 5
