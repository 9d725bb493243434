//! One function with fifteen calls of twelve members, on a thread with the default stack.

use catraca::*;

fn fifteen_calls(table: &Keyed<u8, Gcra>) -> Result<(), Refusal> {
    let [a, b, c, d, e, f, g, h, i, j, k, l] = core::array::from_fn(|key| table.key(key as u8));
    all((a, b, c, d, e, f, g, h, i, j, k, l)).try_acquire()?;
    all((a, b, c, d, e, f, g, h, i, j, k, l)).try_acquire()?;
    all((a, b, c, d, e, f, g, h, i, j, k, l)).try_acquire()?;
    all((a, b, c, d, e, f, g, h, i, j, k, l)).try_acquire()?;
    all((a, b, c, d, e, f, g, h, i, j, k, l)).try_acquire()?;
    all((a, b, c, d, e, f, g, h, i, j, k, l)).try_acquire()?;
    all((a, b, c, d, e, f, g, h, i, j, k, l)).try_acquire()?;
    all((a, b, c, d, e, f, g, h, i, j, k, l)).try_acquire()?;
    all((a, b, c, d, e, f, g, h, i, j, k, l)).try_acquire()?;
    all((a, b, c, d, e, f, g, h, i, j, k, l)).try_acquire()?;
    all((a, b, c, d, e, f, g, h, i, j, k, l)).try_acquire()?;
    all((a, b, c, d, e, f, g, h, i, j, k, l)).try_acquire()?;
    all((a, b, c, d, e, f, g, h, i, j, k, l)).try_acquire()?;
    all((a, b, c, d, e, f, g, h, i, j, k, l)).try_acquire()?;
    all((a, b, c, d, e, f, g, h, i, j, k, l)).try_acquire()?;
    Ok(())
}

fn main() {
    let table = Keyed::new(Gcra::new(Rate::per_hour(1), 15), 12);
    std::thread::scope(|scope| scope.spawn(|| fifteen_calls(&table)).join()).unwrap().unwrap();
    assert_eq!(table.key(0).remaining(), 0);
}
