"""Small templates that between them use every part of the Jinja interpreter. Jinja2 says what each should give."""

VARIABLES = {
    "s": "  Größe, ÉTÉ und 🦊\u00a0\n",
    "odd": 'it\'s "x"\\ \t\x00\x1f\x7f\u00ad\u2028\U000e0001',
    "numbers": [3, 1, 2.5, -7, 0, 1e16, 1e15, 1e-5, 0.1, -0.0, 123456789.125],
    "d": {"b": 1, "A": [True, None], "items": "x", "é": {}},
    "people": [{"name": "bo", "age": 30, "pet": {"kind": "cat"}}, {"name": "Al", "age": 30}, {"name": "al", "age": 4}],
}

EXPRESSIONS = r"""
numbers
[s, odd, "it's", d, (), (1,), (1, 2), none, true, missing]
1 + 2 * 3 - 4 / 8, 2 ** 3 ** 2, -2 ** 2, 2 ** -1, 1 ~ 2 * 3, +4, true + true, 1_000, 1.5e3, 1E2
7 // 2, -7 // 2, 7 // -2, 7 % -2, -7 % 2, 7.5 // 2, -7.5 % 2, 1 // 0.1, 6 / 3
1 < 2 < 3, 1 < 3 < 2, 1 == 1.0, 1 == true, 'a' < 'b', [1, 2] < [1, 3], (1,) == [1], d == d, 2 >= 2, 1 != 'a'
0 or '' or 'x', 1 and [] and 2, not 1 == 2, not missing, missing == missing, missing == none
'a' if 0 else 'b' if 1 else 'c', ('a' if 0) ~ 'z'
'ö' in s, 'b' in d, 1 in numbers, 9 not in numbers, 'a' in missing, missing in d, '' in ''
'ab' * 2, 2 * [1], 'a' * -1, [1] + [2], (1,) + (2,), 'a' "b" 'c'
'\n\t\\\'\x41\u00e9\U0001F98A\101', "é}}"
{'a': {'b': 1}}, {1: 2, 1.0: 3, none: 4}, dict(a=1), dict([('a', 1)], b=2), dict(d, b=2)
s[3], s[-3], s[99], s[2:7], s[::-1], s[-4:], s[1:9:3], s[9:1:-2], s[5:2], s[:99], ''[::-1]
numbers[-1], numbers[1:3], numbers[::-2], numbers[-99:2], numbers[99], numbers.0, [[1, 2]].0.1, (1, 2)[:1]
d.b, d['A'][0], d.nope, d['items'], d.items() | list, {}['items'] is defined, d.pop is defined, none.x, none[0]
d.get('b'), d.get('z'), d.get('z', 5), d.keys() | list, d.values() | list, d.copy(), d.items() | length
dict(d, **{'b': 2}), range(*[1, 3]) | list, numbers.index(1), numbers.count(0)
range(3) | list, range(1, 9, 3) | list, range(3, 0, -1) | list, range(0) | length, range(5)[1:] | list, range(5)[-1]
s.strip(), s.lstrip(), s.rstrip(), s.strip(' Gr\n\u00a0🦊'), s | trim, s | trim(' '), 12 | trim, missing | trim
s.split(), s.split(None, 1), s.rsplit(None, 1), s.split(' '), s.split(' ', 2), s.rsplit(' ', 1)
''.split(), ''.split(',')
'aaa'.split('aa'), 'aaa'.rsplit('aa'), 'a b '.split(None, 1), 'a b'.split(maxsplit=0), 'a '.split(None, 1)
'a\r\nb\n\nc\u2028d'.splitlines(), 'a\nb\n'.splitlines(true)
s.partition(','), s.partition('#'), s.rpartition(' '), s.rpartition('#')
s.upper(), s.lower(), s.title(), 'hELLO wORLD'.capitalize(), "it's a-b(c" | title, "it's".title(), none | upper
s.startswith('  G'), s.endswith(('x', '\n')), s.startswith('G', 2), s.removeprefix('  '), s.removesuffix('x')
s.find('ß'), s.find('#'), s.rfind('É'), s.find('É', 10), s.index('e'), s.count('É'), s.count(''), s.find('', 2)
s.replace('É', '-'), s.replace(' ', '', 2), 'aé'.replace('', '-'), s | replace('ö', 0), 121 | replace(1, 3, 1)
'12'.isdigit(), ''.isdigit(), 'é'.isalpha(), 'a1'.isalnum(), ' \n'.isspace(), 'a1'.islower(), 'Ab'.isupper()
'-'.join(['a', 'b']), '{} {{{}}}'.format(1, 'a'), '{1}{0}{k}'.format('a', 'b', k=none)
'%s=%d%% %r' % ('a', 2.7, 'b'), '%s' % [1], '%(b)s' % d, '%s-%s' | format(1, 2)
missing | default('x'), none | default('x'), '' | d('x', true), missing | default
s | length, d | count, missing | length, 'ab' | list, d | list, s | first, s | last, [] | first, d | first, d | last
numbers | join, numbers | join(', '), people | join('/', attribute='name'), 'abc' | reverse, [1, 2] | reverse | list
numbers | sort, people | sort(attribute='name'), people | sort(attribute='age,name', reverse=true)
['b', 'A', 'a'] | sort(case_sensitive=true), d | dictsort, d | dictsort(true, reverse=true)
{'a': 2, 'b': 1} | dictsort(by='value'), d | items | list, missing | items | list
numbers | min, numbers | max, people | max(attribute='age'), [] | max, [1, 2] | sum, people | sum(attribute='age')
people | map(attribute='name') | unique | list, people | map(attribute='pet', default=0) | list, none | map('e') | list
['a'] | map('replace', 'a', 'b') | list, numbers | select | list, numbers | reject('gt', 1) | list
people | selectattr('pet') | map(attribute='pet.kind') | list, people | rejectattr('age', 'equalto', 30) | list
'true' if [] | select else 'false'
'12' | int, ' -3 ' | int, '2.9' | int, 'x' | int(7), 2.9 | int, none | int, 'ff' | int(base=16)
'1e3' | float, 'x' | float
-3 | abs, -2.5 | abs, 2.5 | round, 2.675 | round(2), 7 | round, 1250 | round(-2), 2.1 | round(0, 'ceil')
'a\n\nb' | indent, 'a\n\nb\n' | indent(2, true), 'a\n\nb' | indent('>', blank=true), '' | indent(first=true)
'<a href="x">&\'' | e
'<' + '<' | safe + '"' ~ '>'
[s, odd, d, numbers, (1,), {1: 2, none: 3}] | tojson
[s, odd] | tojson(ensure_ascii=true), d | tojson(indent=2), d | tojson(indent=0), [[], {}] | tojson(indent='\t')
d | tojson(sort_keys=true, separators=(',', ':'))
6 is divisibleby 3, 6 is divisibleby(4), 3 is odd, 3 is not even, 1 is in [1], 'a' is lower, 'a' is upper, 1 is lt 2
none is sameas none, 1 is sameas true, d is sameas d
strftime_now('%d %b %Y, %B %H:%M'), strftime_now(''), strftime_now is defined
""".strip().splitlines()

TYPE_TESTS = "boolean callable defined false float integer iterable mapping none number sequence string true undefined"

STATEMENTS = [
    *(
        f"{{% for v in [missing, none, true, false, 1, 1.0, '', [], (), d, d.items(), [] | select, namespace()] %}}"
        f"{{{{ v is {test} }}}}{{% endfor %}}"
        for test in TYPE_TESTS.split()
    ),
    "{% for c in 'aé' %}{{ loop.index, loop.index0, loop.revindex, loop.revindex0, loop.first, loop.last, loop.length,"
    " loop.previtem, loop.nextitem, loop.cycle('x', 'y'), loop.depth }}{% endfor %}",
    "{% for n in numbers if n > 1 %}{{ loop.index }}/{{ loop.length }} {% endfor %}",
    "{% for n in [] %}a{% else %}b{% endfor %}{% for n in [1] %}a{% else %}b{% endfor %}",
    "{% for n in [1] %}{% break %}{% else %}b{% endfor %}",
    "{% for n in range(9) %}{% if n is odd %}{% continue %}{% elif n > 5 %}{% break %}{% endif %}{{ n }}{% endfor %}",
    "{% for a, (b, c) in [(1, 'xy')] %}{{ c, b, a }}{% endfor %}{% set p, q = 1, 2 %}{{ q, p }}",
    "{% set x = 0 %}{% for n in [1, 2] %}{{ x }}{% set x = n %}{{ x }}{% endfor %}{{ x }}{{ n }}",
    "{% if true %}{% set x = 1 %}{% endif %}{{ x }}{% with x = 2, y = x %}{{ x, y }}{% endwith %}{{ x }}",
    "{% set ns = namespace({'a': 1}, b=2) %}{% for n in [1, 2] %}{% set ns.a = ns.a + n %}{% endfor %}"
    "{{ ns.a, ns['b'] }}",
    "{% set x | upper | trim %} a{% set y = 1 %} {% endset %}{{ x, y }}{% filter replace('a', 'b') %}aa{% endfilter %}",
    "{% macro m(a, b=a ~ '!', c=none) %}{{ a, b, c }}{% endmacro %}{{ m(1) }}{{ m(1, c=2) }}{{ m() }}",
    "{% macro f(n) %}{{ n }}{{ f(n - 1) if n }}{% endmacro %}{{ f(30) | length }}",
    "{% macro m() %}{{ x }}{{ n }}{% endmacro %}{% set x = 1 %}{% for n in [5] %}{{ m() }}{% endfor %}",
    "{% for n in [1, 2] %}{% macro m() %}{{ n }}{% endmacro %}{{ m() }}{% endfor %}",
    "{% macro m(a) %}[{{ caller(a) }}]{% endmacro %}{% call(x) m(1) %}{{ x + 1 }}{% endcall %}",
    "{% generation %}a{% set x = 1 %}{% endgeneration %}{{ x }}",
    "a {% raw %}\n {{ x }} {% if %}\n  {% endraw %}\n b {%- raw -%} c {%- endraw -%} d",
    "a\r\n  {% if true %}\r\n b\rc{% endif %}\n\n",
    "{ {a} }} %} #} {",
]

# Jinja2 refuses each of these, and so must we.
MISTAKES = [
    *(
        f"{{{{ {expression} }}}}"
        for expression in r"""
missing.x
missing()
missing + 1
'a' + 1
'a' + none
1 < 'a'
1 / 0
1 % 0
1 in 'a'
1 in none
none | length
[] | select | length
missing | tojson
'a' | items | list
'a'.split('')
s[::0]
[].append(1)
d.update({})
'a' | nothing
'a' is nothing
'a' | trim(1, 2)
'%s %s' % 1
'{'.format()
range(100001)
raise_exception('no')
'\x4'
'open
(1
1 +
1 ? 2
""".strip().splitlines()
    ),
    "{% for n in none %}{% endfor %}",
    "{% for a, b in [[1]] %}{% endfor %}",
    "{% set d.x = 1 %}",
    "{% macro m(a) %}{% endmacro %}{{ m(1, 2) }}",
    "{% macro m(a) %}{% endmacro %}{{ m(b=2) }}",
    "{% if true %}",
    "{% if true %}{% endfor %}",
    "{% endif %}",
    "{% break %}",
    "{% include 'other' %}",
    "{# open",
    "{{ }}",
]
