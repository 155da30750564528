//! The knockouts of Python, JavaScript, TypeScript and Go.

use super::*;
use crate::report::GuardSource;

/// For a new file: the line and kind of each knockout, and what it leaves of that line.
fn knockouts(path: &str, code: &str) -> Vec<String> {
    let plan = plan_of(path, "", code, "a f");
    let knockouts = plan
        .mutants
        .iter()
        .filter(|it| it.source == GuardSource::Knockout);
    let describe = |mutant: &Mutant| {
        let text = reverted(&plan, &mutant.name);
        let is_new = |line: &&str| !code.lines().any(|it| it == *line);
        let line = text.lines().find(is_new).unwrap_or_default().trim();
        format!("{} {line}", &mutant.name[path.len() + 1..])
            .trim()
            .to_owned()
    };
    knockouts.map(describe).collect()
}

#[test]
fn python() {
    let code = "\
async def f(a, b):
    if a and not b:
        return 0
    log.debug(a or b)
    c = g()
    c = min(c, 1)
    await task
    c.close()  # misfire: skip only saves memory
    return c if b else 2
";
    assert_eq!(
        knockouts("a.py", code),
        [
            "1:body return None",
            "1:body+ return True",
            "2:early-return",
            "2:condition if not b:",
            "2:condition+ if a:",
            "6:statement",
            "7:await",
            "9:condition return c if True else 2",
            "9:condition+ return c if False else 2",
        ]
    );
}

#[test]
fn typescript() {
    let code = "\
export async function f(a?: T) {
  const n = a?.n ?? 1;
  if (n > 1) {
    await flush(n);
    throw new Error();
  }
  console.log(n);
}
";
    assert_eq!(
        knockouts("a.ts", code),
        [
            "1:body export async function f(a?: T) { if (true as boolean) return undefined as any;",
            "2:condition const n = a?.n;",
            "3:early-return",
            "4:await void flush(n);",
            "4:statement",
            "5:early-return",
        ]
    );
}

#[test]
fn go_keeps_every_name_in_use() {
    let code = "\
package a
func f(n int) (bool, error) {
\tmu.Lock()
\tdefer c.Close()
\tif n > 0 || ok { return false, e }
\twg.Wait()
\treturn true, nil
}
";
    assert_eq!(
        knockouts("a.go", code),
        [
            "2:body func f(n int) (bool, error) { if true { return false, nil };",
            "2:body+ func f(n int) (bool, error) { if true { return true, nil };",
            "4:statement if false { defer c.Close() }",
            "5:early-return if false { if n > 0 || ok { return false, e } }",
            "5:condition if (false && (n > 0)) || ok { return false, e }",
            "5:condition+ if n > 0 || (false && (ok)) { return false, e }",
            "6:await if false { wg.Wait() }",
        ]
    );
}

#[test]
fn code_that_was_only_wrapped_has_none() {
    let plan = plan_of(
        "a.py",
        "def f():\n  a()\n",
        "def f():\n  with l:\n    a()\n    b()\n",
        "",
    );
    assert_eq!(names(&plan), ["change", "a.py:2", "a.py:4:statement"]);
}
