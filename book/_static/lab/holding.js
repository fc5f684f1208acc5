// On a narrow screen the answer lies above the settings. As it grows, it would push the control in use off the screen.

/** Scroll so that the control in use stays where it is on the screen, whenever one of the parts `above` changes height. */
export function holdStill(settings, above) {
  let control = null;
  let top = 0;
  const measure = () => (top = control?.getBoundingClientRect().top);

  function choose({ target }) {
    control = settings.contains(target) ? (target.closest(".lab-control, label, summary") ?? control) : null;
    measure();
  }

  function restore() {
    const isBeside = getComputedStyle(settings).position === "sticky";
    if (!control?.isConnected || isBeside || top < 0 || top > innerHeight) return;
    scrollBy({ top: control.getBoundingClientRect().top - top, behavior: "instant" });
  }

  for (const type of ["focusin", "input", "click"]) addEventListener(type, choose, { capture: true });
  addEventListener("scroll", measure, { passive: true });
  const observer = new ResizeObserver(restore);
  above.forEach((one) => observer.observe(one));
}
