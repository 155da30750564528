use super::*;

fn pattern(text: &str) -> Pattern {
    Pattern::parse(text).unwrap()
}

fn ordered(steps: &[&str]) -> Schedule {
    let mut schedule = Schedule::default();
    schedule
        .add_order(
            steps
                .iter()
                .map(|step| Step::parse(step).unwrap())
                .collect(),
            false,
        )
        .unwrap();
    schedule
}

fn arrive(schedule: &mut Schedule, names: &[&str]) {
    for name in names {
        let ticket = schedule
            .parked
            .iter()
            .map(|parked| parked.ticket.0 + 1)
            .max();
        let arrival = schedule.counts.count(Kind::Point, name, None);
        schedule.arrive(Ticket(ticket.unwrap_or(0)), arrival, Origin::default());
    }
}

fn moves(schedule: &mut Schedule, timer: bool) -> Vec<String> {
    std::iter::from_fn(|| schedule.at_rest(timer))
        .map(|step| match step {
            Move::Release(parked) => parked.arrival.to_string(),
            Move::Yield { parked, wanted } => format!("{} before {wanted}", parked.arrival),
            Move::FireTimer => "timer".to_owned(),
        })
        .collect()
}

#[test]
fn an_order_goes_before_a_last() {
    let mut schedule = ordered(&["b", "a"]);
    schedule.add_last(pattern("z")).unwrap();
    arrive(&mut schedule, &["z", "a", "b", "free"]);
    assert_eq!(moves(&mut schedule, false), ["b", "a", "z"]);
}

#[test]
fn an_order_yields_and_still_takes_the_late_point() {
    let mut schedule = ordered(&["a", "b", "c"]);
    arrive(&mut schedule, &["c", "b"]);
    assert_eq!(moves(&mut schedule, false), ["b before a", "c before a"]);
    arrive(&mut schedule, &["a"]);
    assert_eq!(moves(&mut schedule, false), ["a"]);
}

#[test]
fn an_arrival_takes_the_step_that_names_it_most_exactly() {
    let mut schedule = ordered(&["a", "a#1"]);
    arrive(&mut schedule, &["a", "a"]);
    assert_eq!(moves(&mut schedule, false), ["a#2", "a"]);
}

#[test]
fn a_timer_step_fires_or_is_dropped() {
    for (timer, expected) in [(true, &["timer", "a"][..]), (false, &["a before a timer"])] {
        let mut schedule = ordered(&[TIMER, "a"]);
        arrive(&mut schedule, &["a"]);
        assert_eq!(moves(&mut schedule, timer), expected);
        assert_eq!(moves(&mut schedule, true), [""; 0]);
    }
}

#[test]
fn lasts_go_in_the_order_they_were_asked_for() {
    let mut schedule = Schedule::default();
    schedule.add_last(pattern("y")).unwrap();
    schedule.add_last(pattern("x")).unwrap();
    arrive(&mut schedule, &["x", "y", "y"]);
    assert_eq!(moves(&mut schedule, false), ["y", "y#2", "x"]);
}

#[test]
fn a_released_hold_hands_over_to_a_last() {
    let mut schedule = Schedule::default();
    let hold = schedule.add_hold(pattern("a")).unwrap();
    schedule.add_last(pattern("a#2")).unwrap();
    arrive(&mut schedule, &["a", "a"]);
    assert_eq!(moves(&mut schedule, false), [""; 0]);
    assert_eq!(schedule.release(hold).len(), 1);
    assert_eq!(moves(&mut schedule, false), ["a#2"]);
}

#[test]
fn a_count_that_was_lost_is_refused() {
    let mut schedule = Schedule::default();
    for _ in 0..misfire_points::armed::COUNTED {
        schedule.counts.count(Kind::Point, "hot", None);
    }
    assert!(schedule.add_last(pattern("hot")).is_ok());
    assert!(
        schedule
            .add_last(pattern("hot#2000"))
            .unwrap_err()
            .contains("name it earlier")
    );
}
