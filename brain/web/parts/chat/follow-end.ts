import { useLayoutEffect, useRef, useState } from "preact/hooks";

const AT_END_PX = 24;

/**
 * Keeps a scrolling box at its end as its one child grows, unless the reader has scrolled back. `first` is the position
 * of the first item. When earlier items are added, what the reader sees stays in place.
 */
export function useFollowEnd(first = 0) {
  const box = useRef<HTMLDivElement>(null);
  const follows = useRef(true);
  const [isAway, setAway] = useState(false);
  function setFollows(now: boolean) {
    follows.current = now;
    setAway(!now);
  }
  function toEnd() {
    setFollows(true);
    box.current?.scrollTo(0, box.current.scrollHeight);
  }
  useLayoutEffect(() => {
    const scroller = box.current;
    if (!scroller?.firstElementChild) return;
    let lastTop = 0;
    // Content may grow before the scroll event fires, so only scrolling up stops following the end.
    function noteScroll() {
      if (!scroller) return;
      const { scrollTop, scrollHeight, clientHeight } = scroller;
      if (scrollHeight - scrollTop - clientHeight < AT_END_PX) setFollows(true);
      else if (scrollTop < lastTop) setFollows(false);
      lastTop = scrollTop;
    }
    scroller.addEventListener("scroll", noteScroll);
    const sizes = new ResizeObserver(() => {
      noteScroll();
      if (follows.current) toEnd();
      lastTop = scroller.scrollTop;
    });
    for (const element of [scroller, scroller.firstElementChild]) sizes.observe(element);
    return () => sizes.disconnect();
  }, []);
  const fromEnd = box.current ? box.current.scrollHeight - box.current.scrollTop : 0;
  const lastFirst = useRef(first);
  useLayoutEffect(() => {
    if (first < lastFirst.current) box.current?.scrollTo(0, box.current.scrollHeight - fromEnd);
    lastFirst.current = first;
  }, [first]);
  return { box, isAway, toEnd };
}
