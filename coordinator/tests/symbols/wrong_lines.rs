//! The ways in which a profiler comes to name a line that did not run, or that the user cannot change.

use crate::fixture::{Built, assert_ranges_match, everything, list, names, scope, target, whole};
use causal_analysis::record::TargetKind::{Function, Line};
use causal_coordinator::config::Mode;
use causal_coordinator::symbols::LocateError;
use object::{Object, ObjectSymbol};

#[test]
fn code_at_line_zero_belongs_to_no_line() {
    let built = Built::new("clang -g src/line_zero.c -o app");
    let main = built.with_elf(|elf| elf.symbol_by_name("main").unwrap().address());
    let lines = [0, 1, 2].map(|offset| names(&built.open(), &whole(Mode::Line), main + offset));
    assert_eq!(lines, [vec!["/src/merged.c:7"], vec![], vec!["/src/merged.c:9"]]);
}

#[test]
fn discarded_code_claims_no_address() {
    for tools in ["gcc", "gcc -gdwarf-4 -fuse-ld=gold", "clang", "clang -gdwarf-4 -fuse-ld=lld"] {
        let built =
            Built::new(&format!("{tools} -O1 -g -ffunction-sections -Wl,--gc-sections src/other.c src/app.c -o app"));
        let (binary, dead) = (built.open(), built.line("other.c", "dead"));
        assert_eq!(binary.ranges(&target(Line, &dead)), [], "{tools}");
        assert_eq!(binary.ranges(&target(Function, "never_called")), [], "{tools}");
        assert!(built.text().all(|address| !names(&binary, &whole(Mode::Line), address).contains(&dead)), "{tools}");
        assert_eq!(names(&binary, &whole(Mode::Line), built.probes()["main"]), [built.line("app.c", "main")]);
    }
}

#[test]
fn folded_code_is_given_to_neither_function() {
    for tools in ["clang -fuse-ld=lld", "gcc -fno-ipa-icf -gdwarf-4 -fuse-ld=gold"] {
        let built =
            Built::new(&format!("{tools} -O2 -g -ffunction-sections -Wl,--icf=all src/twins.c src/other.c -o app"));
        let (binary, probes, right) = (built.open(), built.probes(), built.line("twins.c", "right"));
        assert_eq!(probes["left"], probes["right"]);
        for mode in [Mode::Line, Mode::Function] {
            assert_eq!(names(&binary, &whole(mode), probes["left"]), [""; 0], "{tools}");
            assert_ranges_match(&built, &whole(mode));
        }
        assert_eq!(binary.ranges(&target(Line, &right)), []);
        assert_eq!(names(&binary, &whole(Mode::Line), probes["main"]), [built.line("twins.c", "main")]);
        assert!(matches!(binary.locate("right_twin"), Err(LocateError::Folded { .. })));
        let explanation = binary.explain_no_match(&scope(Mode::Line, |it| it.source = list(&["twins.c:10"])));
        assert!(explanation.contains("--icf"), "{explanation}");
    }
}

#[test]
fn an_alias_is_not_mistaken_for_folding() {
    let alias = r#"echo 'void alias(void) __attribute__((alias("outlined")));' >> src/app.c"#;
    let built = Built::new(&format!("{alias}; gcc -O2 -g -ffunction-sections src/app.c src/other.c -o app"));
    assert_eq!(names(&built.open(), &whole(Mode::Line), built.probes()["outlined"]), [built.line("app.c", "outlined")]);
}

#[test]
fn time_in_a_library_header_goes_to_the_calling_line_unless_asked_for() {
    for compiler in ["g++", "clang++"] {
        let built = Built::new(&format!("{compiler} -O2 -g src/templates.cpp -o app"));
        let (binary, probes) = (built.open(), built.probes());
        let (address, call) = (probes["header"], built.line("templates.cpp", "for_each"));
        assert_eq!(names(&binary, &whole(Mode::Auto), address), [call.as_str()]);
        assert_eq!(names(&binary, &scope(Mode::Line, |it| it.source = list(&[".*"])), address), [call.as_str()]);
        assert_eq!(binary.describe(address).unwrap().target.name, call);
        let asked = names(&binary, &scope(Mode::Line, |it| it.source = list(&[r"stl_algo\.h"])), address);
        assert!(asked.len() == 1 && asked[0].starts_with("/usr/include/c++/"), "{asked:?}");

        let functions = |probe: &str| names(&binary, &whole(Mode::Function), probes[probe]);
        assert!(functions("header").len() == 1 && functions("header")[0].starts_with("visit(std::vector<"));
        assert_eq!(functions("method"), ["shop::Basket::total(int) const"]);
        assert!(functions("local")[0].starts_with("(anonymous namespace)::local_step"));

        assert_ranges_match(&built, &everything(Mode::Line));
        assert_ranges_match(&built, &everything(Mode::Function));
        assert_agrees_with_addr2line(&built);
    }
}

fn assert_agrees_with_addr2line(built: &Built) {
    let (binary, scope, reference) =
        (built.open(), everything(Mode::Line), addr2line::Loader::new(built.path("app")).unwrap());
    for address in built.text() {
        let mut frames = reference.find_frames(address).unwrap();
        let mut expected = Vec::new();
        while let Some(frame) = frames.next().unwrap() {
            let place = frame.location.and_then(|at| Some(format!("{}:{}", at.file?.rsplit('/').next()?, at.line?)));
            expected.extend(place.filter(|place| !expected.contains(place)));
        }
        let found = names(&binary, &scope, address);
        let found: Vec<_> = found.iter().map(|line| line.rsplit('/').next().unwrap()).collect();
        assert_eq!(found, expected, "at {address:#x}");
    }
}

#[test]
fn each_caller_of_a_helper_has_its_own_copy() {
    let built = Built::new("gcc -O2 -g src/app.c src/other.c -o app");
    let (binary, probes) = (built.open(), built.probes());
    let holds = |kind, name: &str| {
        let ranges = binary.ranges(&target(kind, name));
        ["first", "second"].map(|probe| ranges.iter().any(|range| range.contains(&probes[probe])))
    };
    assert_eq!(holds(Line, &built.line("app.c", "first")), [true, false]);
    assert_eq!(holds(Line, &built.line("app.c", "second")), [false, true]);
    assert_eq!(holds(Line, &built.line("app.c", "inner")), [true, true]);
    assert_eq!(holds(Function, "inner"), [true, true]);
}
