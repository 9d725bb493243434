//! What users see of the compiler. Each program in `tests/compiler` is built as their own crate would be.

use std::fs;
use std::path::Path;
use std::process::{Command, Output};

use serde_json::Value;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn cargo(command: &str, program: &str) -> Output {
    let scratch = Path::new(env!("CARGO_TARGET_TMPDIR")).join("compiler");
    let (folder, source) =
        (scratch.join(program), Path::new(ROOT).join(format!("tests/compiler/{program}.rs")));
    let manifest = format!(
        "package = {{ name = '{program}', edition = '2024' }}\n\
         bin = [{{ name = '{program}', path = {source:?} }}]\n\
         dependencies = {{ catraca.path = {ROOT:?} }}\n\
         workspace = {{}}\n"
    );
    fs::create_dir_all(&folder).unwrap();
    fs::write(folder.join("Cargo.toml"), manifest).unwrap();
    fs::copy(Path::new(ROOT).join("Cargo.lock"), folder.join("Cargo.lock")).unwrap();
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args([command, "--quiet", "--message-format=json", "--target-dir"]).arg(scratch.join("target"));
    cargo.current_dir(folder).output().unwrap()
}

/// Each line that ends in `// error: WORDS` has exactly one error, which says those words, and no other has any.
fn fails_as_marked(program: &str) {
    let output = cargo("build", program);
    let messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>();
    let mut errors: Vec<(u64, String)> = messages
        .map(|message| message.unwrap()["message"].take())
        .filter(|message| message["level"] == "error")
        .filter_map(|error| {
            let place = error["spans"].as_array()?.iter().find(|span| span["is_primary"] == true)?;
            Some((
                place["line_start"].as_u64()?,
                format!("{} {}", error["message"], error["children"][0]["message"]),
            ))
        })
        .collect();
    errors.sort();
    let source = fs::read_to_string(format!("{ROOT}/tests/compiler/{program}.rs")).unwrap();
    let marks =
        (1..).zip(source.lines()).filter_map(|(line, text)| Some((line, text.split_once("// error: ")?.1)));
    let marks: Vec<(u64, &str)> = marks.collect();
    assert_eq!(errors.len(), marks.len(), "{errors:#?} {}", String::from_utf8_lossy(&output.stderr));
    for ((line, said), (marked, words)) in errors.into_iter().zip(marks) {
        assert!(line == marked && said.contains(words), "line {marked}: line {line} has {said}");
    }
}

#[test]
fn slow_a_slot_or_a_breakers_permit_that_is_ignored_is_warned_of_however_it_is_wrapped() {
    fails_as_marked("ignored_permits");
}

#[test]
fn slow_a_wrong_call_gets_one_error_that_says_what_to_write() {
    fails_as_marked("wrong_calls");
}

#[test]
fn slow_a_debug_build_has_stack_enough_for_fifteen_large_calls_in_one_function() {
    let output = cargo("run", "debug_build");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

#[test]
fn each_check_opens_by_saying_that_it_limits_nothing_and_a_search_for_it_finds_try_acquire() {
    for file in ["stores", "store_claim", "all", "label"] {
        let source = fs::read_to_string(format!("{ROOT}/src/claim/{file}.rs")).unwrap();
        let item = |name| source.split("\n\n").find(|item| item.contains(name)).unwrap().trim_start();
        assert!(item("pub fn check").starts_with("/// Charges nothing, and so limits nothing"), "{file}");
        assert!(item("pub fn try_acquire").contains("doc(alias(\"check\""), "{file}");
    }
}
